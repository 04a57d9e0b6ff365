//! Styled text, and how values are spelled for people.

use std::fmt::Write;
use std::time::Duration;

use anstyle::{AnsiColor, Style};
use jiff::Timestamp;
use unicode_width::UnicodeWidthStr;

/// A run of text in one style. It never holds a character that a terminal would act on.
#[derive(Clone, Debug, Default)]
pub struct Span {
    style: Style,
    text: String,
}

impl Span {
    fn new(style: Style, raw: &str) -> Self {
        let mut text = String::with_capacity(raw.len());
        for character in raw.chars() {
            if is_unsafe(character) { text.extend(character.escape_default()) } else { text.push(character) }
        }
        Self { style, text }
    }

    pub fn width(&self) -> usize {
        self.text.width()
    }

    /// Cut to `most` characters, with a mark if some were lost.
    pub fn shortened(mut self, most: usize) -> Self {
        if let Some((end, _)) = self.text.char_indices().nth(most) {
            self.text.replace_range(end.., "…");
        }
        self
    }

    pub fn padded(mut self, width: usize) -> Self {
        self.text.push_str(&" ".repeat(width.saturating_sub(self.width())));
        self
    }
}

impl<T: AsRef<str>> From<T> for Span {
    fn from(text: T) -> Self {
        Self::new(Style::new(), text.as_ref())
    }
}

/// Control characters start escape sequences or move the cursor; direction marks reorder what follows.
fn is_unsafe(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The same JSON value, with nothing in it that a terminal would act on.
pub fn safe_json(json: &str) -> String {
    let mut safe = String::with_capacity(json.len());
    for character in json.chars() {
        match character {
            // JSON allows these three only between its tokens.
            '\n' | '\t' => safe.push(character),
            '\r' => {}
            _ if is_unsafe(character) => safe.push_str(&format!("\\u{:04x}", u32::from(character))),
            _ => safe.push(character),
        }
    }
    safe
}

pub fn render(spans: &[Span]) -> String {
    let mut line = String::new();
    for Span { style, text } in spans {
        let _ = write!(line, "{style}{text}{style:#}");
    }
    line + "\n"
}

pub fn bold(text: impl AsRef<str>) -> Span {
    Span::new(Style::new().bold(), text.as_ref())
}

pub fn dim(text: impl AsRef<str>) -> Span {
    Span::new(Style::new().dimmed(), text.as_ref())
}

pub fn good(text: impl AsRef<str>) -> Span {
    Span::new(AnsiColor::Green.on_default(), text.as_ref())
}

pub fn warn(text: impl AsRef<str>) -> Span {
    Span::new(AnsiColor::Yellow.on_default(), text.as_ref())
}

pub fn bad(text: impl AsRef<str>) -> Span {
    Span::new(AnsiColor::Red.on_default().bold(), text.as_ref())
}

/// A status, state or health, in the colour that it deserves.
pub fn state(word: &str) -> Span {
    match word {
        "succeeded" | "active" | "healthy" | "done" => good(word),
        "retrying" | "held" | "paused" | "slow" | "running" => warn(word),
        "dead" | "disabled" | "failing" => bad(word),
        _ => word.into(),
    }
}

/// `1 event`, `12,000 events`, `2 deliveries`.
pub fn count(number: u64, noun: &str) -> String {
    let digits = indicatif::HumanCount(number);
    match (number, noun.strip_suffix("ry")) {
        (1, _) => format!("1 {noun}"),
        (_, Some(stem)) => format!("{digits} {stem}ries"),
        (_, None) => format!("{digits} {noun}s"),
    }
}

/// The two largest units, which is as exact as a person wants it.
pub fn span_of_time(duration: Duration) -> String {
    let rounded = match duration.as_secs() {
        0 => Duration::from_millis(duration.subsec_millis().into()),
        seconds => Duration::from_secs(seconds),
    };
    humantime::format_duration(rounded).to_string().split(' ').take(2).collect::<Vec<_>>().join(" ")
}

/// The time of day in UTC, for the start of a line in a live log.
pub fn clock() -> Span {
    dim(Timestamp::now().strftime("%H:%M:%S  ").to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_character_that_a_terminal_acts_on_is_left() {
        let text = "a\x1b[2J\x1b]0;title\x07\r\n\u{9b}31m\x7f\u{202e}é日本";
        assert_eq!(
            render(&[text.into()]),
            "a\\u{1b}[2J\\u{1b}]0;title\\u{7}\\r\\n\\u{9b}31m\\u{7f}\\u{202e}é日本\n"
        );
    }

    #[test]
    fn json_made_safe_is_the_same_value() {
        let json = "{\r\n\t\"a\": \"\u{9b}31m\x7f\u{202e}é\"}";
        let safe = safe_json(json);
        assert_eq!(safe, "{\n\t\"a\": \"\\u009b31m\\u007f\\u202eé\"}");
        let value = |text| serde_json::from_str::<serde_json::Value>(text).unwrap();
        assert_eq!(value(&safe), value(json));
    }

    #[test]
    fn counts_and_times_read_well() {
        assert_eq!(count(1, "delivery"), "1 delivery");
        assert_eq!(count(12_000, "delivery"), "12,000 deliveries");
        assert_eq!(count(0, "key"), "0 keys");
        assert_eq!(span_of_time(Duration::from_secs(3725)), "1h 2m");
        assert_eq!(span_of_time(Duration::from_micros(12_345)), "12ms");
    }
}
