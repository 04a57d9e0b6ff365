//! One suite for the ports of every back end.
