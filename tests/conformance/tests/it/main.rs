//! The conformance suite, run against each back end.

mod aws;
mod embedded;
