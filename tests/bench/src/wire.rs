//! As little HTTP/1.1 as the benchmark needs, so that the driver leaves the processor to the server.

use anyhow::{Context, ensure};
use httparse::{EMPTY_HEADER, Header, Status};
use tokio::io::{AsyncRead, AsyncReadExt};

pub const HEADERS: usize = 32;

pub struct Message<'a> {
    /// The request line or the status line.
    pub first_line: &'a str,
    pub headers: &'a [Header<'a>],
    pub body: &'a [u8],
}

impl Message<'_> {
    /// A request's path, or a response's status.
    pub fn second_word(&self) -> &str {
        self.first_line.split(' ').nth(1).unwrap_or_default()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        let found = self.headers.iter().find(|header| header.name.eq_ignore_ascii_case(name))?;
        str::from_utf8(found.value).ok()
    }
}

/// Reads one message and hands it to `take`. Gives `None` if the stream ends first.
pub async fn read<T>(
    stream: &mut (impl AsyncRead + Unpin),
    buffer: &mut Vec<u8>,
    take: impl FnOnce(Message) -> T,
) -> anyhow::Result<Option<T>> {
    buffer.clear();
    loop {
        buffer.reserve(4096);
        if stream.read_buf(buffer).await? == 0 {
            return Ok(None);
        }
        let Some(line_end) = memchr::memchr(b'\n', buffer) else { continue };
        let (first_line, rest) = buffer.split_at(line_end + 1);
        let mut headers = [EMPTY_HEADER; HEADERS];
        let Status::Complete((head, headers)) = httparse::parse_headers(rest, &mut headers)? else {
            continue;
        };
        let message = Message { first_line: str::from_utf8(first_line)?, headers, body: &rest[head..] };
        ensure!(message.header("transfer-encoding").is_none(), "chunked bodies are not understood");
        let length = message.header("content-length").map_or(Ok(0), str::parse).context("a bad length")?;
        if message.body.len() >= length {
            return Ok(Some(take(message)));
        }
    }
}
