//! Reading a request's body within limits of size, time and memory.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::{FromRequest, Request};
use bytes::Bytes;
use futures::StreamExt;
use hookspan_model::{Error, ErrorKind, Result, json};
use serde::de::DeserializeOwned;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, timeout, timeout_at};

use crate::reply::Refusal;

/// The limit of every route that does not publish.
const SMALL: usize = 128 * 1024;

/// Larger bodies share this much memory, and take twice as much while they are stored.
static LARGE_BODIES: Semaphore = Semaphore::const_new(8 << 20);

/// A body has this long, and a second more for each `SMALL` bytes that have come.
const PATIENCE: Duration = Duration::from_secs(10);

pub struct Received {
    pub bytes: Bytes,
    _room: Option<SemaphorePermit<'static>>,
}

pub async fn read(body: Body, limit: usize) -> Result<Received> {
    let too_large = || {
        Error::new(
            ErrorKind::TooLarge,
            format!("the request's body is too large; send at most {limit} bytes"),
        )
    };
    let announced = body.size_hint().exact().map(|size| usize::try_from(size).unwrap_or(usize::MAX));
    // A body that is only somewhat too large is read and dropped: a client that is cut off while it still
    // sends sees a reset, and not the reason.
    let hopeless = limit * 2;
    if announced > Some(hopeless) {
        return Err(too_large());
    }
    let (mut frames, mut began) = (body.into_data_stream(), Instant::now());
    let (mut bytes, mut size, mut room) = (Vec::new(), 0, None);
    loop {
        let deadline = began + PATIENCE + Duration::from_secs((size / SMALL) as u64);
        let late = |_| Error::new(ErrorKind::TooSlow, "the request's body came too slowly; send it again");
        let Some(chunk) = timeout_at(deadline, frames.next()).await.map_err(late)? else { break };
        let chunk = chunk.map_err(|_| {
            Error::new(ErrorKind::MalformedJson, "the request's body broke off; send it again")
        })?;
        size += chunk.len();
        if size > hopeless {
            break;
        }
        let expected = size.max(announced.unwrap_or(0));
        if expected > limit {
            continue;
        }
        if expected > SMALL && room.is_none() {
            let wait = timeout(PATIENCE, LARGE_BODIES.acquire_many(announced.unwrap_or(limit) as u32)).await;
            room =
                wait.map_err(|_| Error::new(ErrorKind::Unavailable, "too many large requests at once"))?.ok();
            began = Instant::now();
            bytes.reserve_exact(expected - bytes.len());
        }
        bytes.extend_from_slice(&chunk);
    }
    if size > limit {
        return Err(too_large());
    }
    Ok(Received { bytes: bytes.into(), _room: room })
}

/// A JSON object, whatever the content type says: `curl -d` labels it as a form.
pub struct Json<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequest<S> for Json<T> {
    type Rejection = Refusal;

    async fn from_request(request: Request, _: &S) -> Result<Self, Refusal> {
        Ok(Self(json::parse(&read(request.into_body(), SMALL).await?.bytes)?))
    }
}
