//! Payloads: their limits, and keeping their bytes as they were published.

use bytes::Bytes;
use serde_json::value::RawValue;

use super::Event;
use crate::engine::Engine;
use crate::error::{Code, Error, Result};
use crate::limits;
use crate::ports::{Expect, Item, Key};
use crate::store::{keys, unreadable};

/// A larger payload has items of its own, so that the log stays cheap to read and to write.
const INLINE_BYTES: usize = 4096;

/// Under the table's 400 KB for an item.
const PART_BYTES: usize = 350 * 1024;

pub(crate) fn check_payload(field: &str, payload: &RawValue, most: usize) -> Result<()> {
    let text = payload.get().as_bytes();
    let too_large = |what: String| Err(Error::new(Code::TooLarge, format!("{field}: {what}")));
    if text.len() > most {
        return too_large(format!("{} bytes; send at most {most}, or a link to the data", text.len()));
    }
    if is_nested_deeper(text, limits::PAYLOAD_DEPTH) {
        return too_large(format!("nested too deep; use at most {} levels", limits::PAYLOAD_DEPTH));
    }
    Ok(())
}

/// `json` is known to be valid.
fn is_nested_deeper(json: &[u8], most: usize) -> bool {
    // This count settles nearly every payload. Summing in bytes lets it take a whole vector at a step.
    let openers = |chunk: &[u8]| chunk.iter().map(|byte| u8::from(matches!(byte, b'[' | b'{'))).sum::<u8>();
    if json.chunks(128).map(|chunk| usize::from(openers(chunk))).sum::<usize>() <= most {
        return false;
    }
    let (mut depth, mut in_string, mut bytes) = (0, false, json.iter());
    while let Some(byte) = bytes.next() {
        match (byte, in_string) {
            (b'"', _) => in_string = !in_string,
            (b'\\', true) => drop(bytes.next()),
            (b'[' | b'{', false) if depth == most => return true,
            (b'[' | b'{', false) => depth += 1,
            (b']' | b'}', false) => depth -= 1,
            _ => {}
        }
    }
    false
}

impl Event {
    pub(super) fn part_keys(&self) -> impl Iterator<Item = Key> {
        let bytes = self.facts.payload_bytes;
        let parts = if bytes > INLINE_BYTES { bytes.div_ceil(PART_BYTES) } else { 0 };
        (0..parts).map(|part| keys::payload_part(self.project, self.id, part))
    }

    pub(super) fn inline(payload: &RawValue) -> Option<Bytes> {
        (payload.get().len() <= INLINE_BYTES).then(|| Bytes::copy_from_slice(payload.get().as_bytes()))
    }
}

impl Engine {
    /// These go before the event, so an event that exists is whole.
    pub(super) async fn store_attachments(&self, event: &Event, payload: &RawValue) -> Result<()> {
        let parts = event.part_keys().zip(payload.get().as_bytes().chunks(PART_BYTES));
        let parts = parts.map(|(key, part)| (key, Some(Bytes::copy_from_slice(part))));
        let items = parts.chain(event.tag_keys().map(|key| (key, None)));
        let items: Vec<_> = items
            .map(|(key, blob)| self.store.item(key, "{}".into(), blob, Some(event.kept_until)))
            .collect();
        if !items.is_empty() {
            Box::pin(
                self.try_each(items.into_iter().map(|item| self.store.put_item(item, Expect::Anything))),
            )
            .await?;
        }
        Ok(())
    }

    pub(super) async fn delete_attachments(&self, event: &Event) -> Result<()> {
        self.try_each(event.attachments().into_iter().map(|key| self.store.delete(key, Expect::Anything)))
            .await
            .map(drop)
    }

    /// `None` if the payload is erased or has expired.
    pub(crate) async fn payload(&self, event: &Event, item: Item) -> Result<Option<Box<RawValue>>> {
        if event.facts.erased {
            return Ok(None);
        }

        let read = |key: Key| async move { Ok(self.store.table.get(&key).await?.and_then(|part| part.blob)) };
        let parts: Option<Vec<Bytes>> =
            self.try_each(event.part_keys().map(read)).await?.into_iter().collect();
        let Some(parts) = parts else { return Ok(None) };
        // Most payloads are in one piece, which is then not copied.
        let mut pieces = item.blob.into_iter().chain(parts);
        let mut bytes = Vec::from(pieces.next().unwrap_or_default());
        bytes.reserve_exact(event.facts.payload_bytes.saturating_sub(bytes.len()));
        pieces.for_each(|piece| bytes.extend_from_slice(&piece));
        let text = String::from_utf8(bytes).ok().filter(|text| text.len() == event.facts.payload_bytes);
        let payload = text.and_then(|text| RawValue::from_string(text).ok());
        payload.map(Some).ok_or_else(|| unreadable(&item.key, "its payload is damaged"))
    }

    pub(crate) async fn payload_of(&self, event: &Event) -> Result<Option<Box<RawValue>>> {
        match self.event(event.project, event.id).await? {
            Some((event, item)) => self.payload(&event, item).await,
            None => Ok(None),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn depth_ignores_brackets_and_escapes_in_strings(text in r#"[\[\]{}"\\a]{0,12}"#, depth in 1usize..6) {
            let nested = (0..depth).fold(Value::from(text.as_str()), |inner, level| {
                if level % 2 == 0 { json!([text, inner]) } else { json!({ &text: inner }) }
            });
            let json = nested.to_string();
            prop_assert!(is_nested_deeper(json.as_bytes(), depth - 1));
            prop_assert!(!is_nested_deeper(json.as_bytes(), depth));
        }
    }
}
