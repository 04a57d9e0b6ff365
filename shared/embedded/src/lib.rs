//! Hookspan's ports on SQLite.
