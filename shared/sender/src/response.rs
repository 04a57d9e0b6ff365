//! Reading a response. Its status has decided the attempt, so its body gets little time and little memory.

use std::time::Duration;

use hookspan_core::ports::Reply;
use hookspan_model::limits::{RESPONSE_KEPT, RESPONSE_READ};
use http::header::RETRY_AFTER;
use http_body_util::BodyExt;
use tokio::time::{Instant, timeout_at};

use crate::pool::Response;

/// A success's body is read only so that its connection can be used again.
const SUCCESS_WAIT: Duration = Duration::from_millis(100);
/// A failure's body is shown to whoever debugs the receiver.
const FAILURE_WAIT: Duration = Duration::from_secs(1);
/// Twice the length of the longest form of HTTP date.
const RETRY_AFTER_BYTES: usize = 66;

pub(crate) async fn read(mut response: Response, deadline: Instant) -> Reply {
    let status = response.status();
    let retry_after = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok());
    let retry_after = retry_after.filter(|value| value.len() <= RETRY_AFTER_BYTES).map(str::to_owned);
    let (keep, wait) = if status.is_success() { (0, SUCCESS_WAIT) } else { (RESPONSE_KEPT, FAILURE_WAIT) };

    let deadline = deadline.min(Instant::now() + wait);
    let (mut kept, mut read) = (Vec::new(), 0);
    let reading = async {
        while read <= RESPONSE_READ
            && let Some(Ok(frame)) = response.frame().await
        {
            let chunk = frame.into_data().unwrap_or_default();
            read += chunk.len();
            kept.extend_from_slice(&chunk[..chunk.len().min(keep - kept.len())]);
        }
    };
    // Whatever has come by then is the body.
    let _ = timeout_at(deadline, reading).await;
    Reply::Answered { status: status.as_u16(), retry_after, body: text(&kept) }
}

fn text(bytes: &[u8]) -> String {
    // Each replacement character takes three bytes, so the text can outgrow the limit.
    let text = String::from_utf8_lossy(bytes);
    text[..text.floor_char_boundary(RESPONSE_KEPT)].to_owned()
}
