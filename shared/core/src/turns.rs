//! Whose delivery starts next.
