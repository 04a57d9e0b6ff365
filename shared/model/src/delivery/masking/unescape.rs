//! Undoing escapes while remembering where each byte came from, which no decoding library does.

/// A text with some escapes undone.
#[derive(Clone)]
pub(super) struct Reading {
    pub bytes: Vec<u8>,
    /// For each byte, where it starts in the original text; then where the last one ends.
    pub starts: Vec<usize>,
}

#[derive(Clone, Copy)]
pub(super) enum Escaping {
    Json,
    Html,
    Percent,
}

impl Reading {
    pub fn of(text: &str) -> Self {
        Self { bytes: text.into(), starts: (0..=text.len()).collect() }
    }

    /// `None` if it holds no such escape.
    pub fn unescaped(&self, escaping: Escaping) -> Option<Self> {
        let (mut next, mut at) = (Self { bytes: Vec::new(), starts: Vec::new() }, 0);
        while let rest @ [first, ..] = &self.bytes[at..] {
            let taken = match escaping.read(rest, &mut next.bytes) {
                Some(taken) => taken,
                None if escaping.is_cut_off(rest) => break,
                None => {
                    next.bytes.push(*first);
                    1
                }
            };
            next.starts.resize(next.bytes.len(), self.starts[at]);
            at += taken;
        }
        next.starts.push(self.starts[at]);
        (next.bytes.len() < self.bytes.len()).then_some(next)
    }
}

/// `&#x0010FFFF;`
const LONGEST_ESCAPE: usize = 12;

impl Escaping {
    pub const ALL: [Self; 3] = [Self::Json, Self::Html, Self::Percent];

    /// If `text` starts with an escape, adds what it stands for to `out`, and returns its length.
    fn read(self, text: &[u8], out: &mut Vec<u8>) -> Option<usize> {
        let (letter, length) = match (self, text) {
            (Self::Percent, [b'%', rest @ ..]) => {
                out.push(number(rest.get(..2)?, 16)? as u8);
                return Some(3);
            }
            // The longest is a surrogate pair.
            (Self::Json, [b'\\', b'u', ..]) => [6, 12].into_iter().find_map(|length| json(text, length))?,
            (Self::Json, [b'\\', b'\'', ..]) => ('\'', 2),
            (Self::Json, [b'\\', ..]) => json(text, 2)?,
            (Self::Html, [b'&', rest @ ..]) => {
                let end = rest.iter().take(LONGEST_ESCAPE).position(|byte| *byte == b';')?;
                (entity(&rest[..end])?, end + 2)
            }
            _ => return None,
        };
        out.extend(letter.encode_utf8(&mut [0; 4]).bytes());
        Some(length)
    }

    /// Whether `end`, the last bytes of a text, may be the start of an escape.
    fn is_cut_off(self, end: &[u8]) -> bool {
        let (opener, longest) = match self {
            Self::Json => (b'\\', LONGEST_ESCAPE),
            Self::Html => (b'&', LONGEST_ESCAPE),
            Self::Percent => (b'%', 3),
        };
        let inside = |byte: &u8| byte.is_ascii_alphanumeric() || b"#\\".contains(byte);
        end.len() < longest && end[0] == opener && end[1..].iter().all(inside)
    }
}

fn number(digits: &[u8], radix: u32) -> Option<u32> {
    u32::from_str_radix(str::from_utf8(digits).ok()?, radix).ok()
}

fn json(text: &[u8], length: usize) -> Option<(char, usize)> {
    Some((serde_json::from_slice(&[b"\"", text.get(..length)?, b"\""].concat()).ok()?, length))
}

fn entity(name: &[u8]) -> Option<char> {
    match name {
        [b'#', b'x' | b'X', digits @ ..] => char::from_u32(number(digits, 16)?),
        [b'#', digits @ ..] => char::from_u32(number(digits, 10)?),
        b"amp" => Some('&'),
        b"lt" => Some('<'),
        b"gt" => Some('>'),
        b"quot" => Some('"'),
        b"apos" => Some('\''),
        b"sol" => Some('/'),
        b"plus" => Some('+'),
        b"equals" => Some('='),
        _ => None,
    }
}
