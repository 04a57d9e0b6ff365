//! The portal.

pub(crate) fn routes() -> axum::Router<hookspan_core::Engine> {
    axum::Router::new()
}
