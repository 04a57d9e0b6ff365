//! Hookspan's API routes and portal.
