//! Times, which are all shown in UTC.

use jiff::Timestamp;
use maud::{Markup, html};

fn shown(at: Timestamp, format: &str) -> Markup {
    html! {
        time datetime=(format!("{at:.3}")) title=(format!("{at:.3}")) { (at.strftime(format).to_string()) }
    }
}

/// For a table's column.
pub fn short(at: Timestamp) -> Markup {
    shown(at, "%b %-d, %H:%M:%S")
}

pub fn full(at: Timestamp) -> Markup {
    shown(at, "%b %-d, %Y, %H:%M:%S UTC")
}

pub fn with_distance(at: Timestamp, now: impl Into<Timestamp>) -> Markup {
    html! { (full(at)) " " span.dim.whole { "(" (distance(at, now)) ")" } }
}

/// As a browser's picker writes it.
pub fn typed(at: Timestamp) -> String {
    format!("{at:.3}").trim_end_matches('Z').to_owned()
}

/// Of something that has not happened yet, even if its time has passed.
pub fn due(at: Timestamp, now: impl Into<Timestamp>) -> String {
    let now = now.into();
    distance(at.max(now), now)
}

fn distance(at: Timestamp, now: impl Into<Timestamp>) -> String {
    match at.as_second() - now.into().as_second() {
        0 => "now".to_owned(),
        seconds @ 1.. => format!("in {}", length(seconds.unsigned_abs())),
        seconds => format!("{} ago", length(seconds.unsigned_abs())),
    }
}

pub fn length(seconds: u64) -> String {
    let about = |unit: u64| (seconds + unit / 2) / unit;
    match seconds {
        ..90 => format!("{seconds} s"),
        90..5400 => format!("{} min", about(60)),
        5400..172_800 => format!("{} h", about(3600)),
        _ => format!("{} days", about(86_400)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_distance_is_rounded_to_one_unit() {
        let from_now = |seconds| distance(Timestamp::from_second(seconds).unwrap(), Timestamp::UNIX_EPOCH);
        let shown = [0, 5, -300, 86_399, -604_800].map(from_now);
        assert_eq!(shown, ["now", "in 5 s", "5 min ago", "in 24 h", "7 days ago"]);
    }
}
