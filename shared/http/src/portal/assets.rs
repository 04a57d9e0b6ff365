//! The style sheet, the script and the icon, which are part of the binary.

use std::sync::LazyLock;

use axum::extract::Path;
use axum::extract::rejection::PathRejection;
use axum::http::Uri;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};
use sha2::{Digest, Sha256};

use super::failure::no_such_page;

const STYLE: &str = concat!(
    include_str!("assets/base.css"),
    include_str!("assets/controls.css"),
    include_str!("assets/content.css"),
);

/// Name, media type and text.
const ASSETS: [(&str, &str, &str); 3] = [
    ("portal.css", "text/css; charset=utf-8", STYLE),
    ("portal.js", "text/javascript; charset=utf-8", include_str!("assets/portal.js")),
    ("icon.svg", "image/svg+xml", include_str!("assets/icon.svg")),
];

static VERSION: LazyLock<String> = LazyLock::new(|| {
    let hash = ASSETS.iter().fold(Sha256::new(), |hash, (.., text)| hash.chain_update(text)).finalize();
    format!("v={}", BASE64_URL_SAFE_NO_PAD.encode(&hash[..9]))
});

pub fn address(name: &str) -> String {
    format!("/portal/assets/{name}?{}", *VERSION)
}

pub async fn serve(name: Result<Path<String>, PathRejection>, uri: Uri) -> Response {
    let found = name.ok().and_then(|Path(name)| ASSETS.into_iter().find(|(own, ..)| *own == name));
    let Some((_, media_type, text)) = found else { return no_such_page().await };
    // During a deploy, an instance may be asked for another release's version.
    let is_own = uri.query() == Some(&VERSION);
    let caching = if is_own { "public, max-age=31536000, immutable" } else { "no-store" };
    ([(CONTENT_TYPE, media_type), (CACHE_CONTROL, caching)], text).into_response()
}
