//! JSON, indented and coloured. Only the space between tokens changes, so every number, escape and repeated
//! key is shown as it was published.

use maud::{Markup, PreEscaped, Render, html};

use super::parts::code_block;

/// `json` must be valid. It is cut short after about `budget` bytes of HTML: a megabyte of payload can grow
/// past what a function may reply with. Also says whether all of it is there.
pub fn block(id: &str, json: &str, budget: usize) -> (Markup, bool) {
    let (code, is_whole) = indented(json, budget);
    (code_block(id, html! { (PreEscaped(code)) @if !is_whole { " …" } }), is_whole)
}

fn indented(json: &str, budget: usize) -> (String, bool) {
    let (mut out, mut depth, mut rest, mut previous) = (String::new(), 0_usize, json.trim_ascii(), "");
    while !rest.is_empty() {
        let (token, after) = rest.split_at(token_length(rest));
        rest = after.trim_ascii_start();
        let (opened, closes) = (matches!(previous, "{" | "["), matches!(token, "}" | "]"));
        depth = (depth + usize::from(opened)).saturating_sub(usize::from(closes));
        if opened != closes || previous == "," {
            out.push('\n');
            out.extend(std::iter::repeat_n("  ", depth));
        } else if previous == ":" {
            out.push(' ');
        }
        let shown = &token[..token.floor_char_boundary(budget.saturating_sub(out.len()))];
        match token.as_bytes() {
            [b'{' | b'}' | b'[' | b']' | b',' | b':'] => shown.render_to(&mut out),
            [b'"', ..] if rest.starts_with(':') => html! { span.key { (shown) } }.render_to(&mut out),
            [b'"', ..] => html! { span.text { (shown) } }.render_to(&mut out),
            _ => html! { span.literal { (shown) } }.render_to(&mut out),
        }
        if shown.len() < token.len() {
            return (out, false);
        }
        previous = token;
    }
    (out, true)
}

fn token_length(rest: &str) -> usize {
    if !rest.starts_with('"') {
        let ends = |letter: char| letter.is_ascii_whitespace() || "{}[],:".contains(letter);
        return rest.find(ends).unwrap_or(rest.len()).max(1);
    }
    let mut escaped = false;
    let closes = |byte: u8| {
        let closes = byte == b'"' && !escaped;
        escaped = byte == b'\\' && !escaped;
        closes
    };
    rest.bytes().skip(1).position(closes).map_or(rest.len(), |inside| inside + 2)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(json: &str) -> String {
        let html = indented(json, usize::MAX).0;
        let text: String =
            html.split('<').map(|part| part.split_once('>').map_or(part, |(_, text)| text)).collect();
        text.replace("&quot;", "\"").replace("&lt;", "<").replace("&gt;", ">")
    }

    #[test]
    fn tokens_are_shown_as_they_were_written() {
        let json = r#" {"n" :1.10E+400,"n":[ -0.0,{ },[],"a\\",  "\", \u00e9é:<b>"],"z":{"y":null}}"#;
        let expected = r#"{
  "n": 1.10E+400,
  "n": [
    -0.0,
    {},
    [],
    "a\\",
    "\", \u00e9é:<b>"
  ],
  "z": {
    "y": null
  }
}"#;
        assert_eq!(text(json), expected);
        assert_eq!(text("12345678901234567890123"), "12345678901234567890123");
    }

    #[test]
    fn no_payload_outgrows_its_budget_by_more_than_escaping_does() {
        let deep = format!("{}{}1{}", "[".repeat(128), "1,".repeat(100_000), "]".repeat(128));
        for json in [deep, format!("\"{}\"", "\\\"é".repeat(100_000))] {
            let (html, is_whole) = indented(&json, 10_000);
            assert!(!is_whole && html.len() < 60_000, "{}", html.len());
        }
    }
}
