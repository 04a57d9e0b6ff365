//! An endpoint's last day as bars. The labels are HTML, so they keep their size as the SVG stretches.

use hookspan_api::{Activity, ActivityHour};
use maud::{Markup, html};

use super::number;

/// The word, which is also the class, and the label; from the bottom of a bar up.
const SERIES: [(&str, &str); 3] =
    [("succeeded", "Succeeded"), ("failed", "Failed attempts"), ("waiting", "Waiting")];

/// One failure among thousands of successes must still show.
const THINNEST_PERCENT: f64 = 2.5;

fn counts(hour: &ActivityHour) -> [u64; 3] {
    [hour.succeeded, hour.failed, hour.waiting]
}

fn totals(activity: &Activity) -> [u64; 3] {
    std::array::from_fn(|series| activity.hours.iter().map(|hour| counts(hour)[series]).sum())
}

fn peak(activity: &Activity) -> u64 {
    activity.hours.iter().map(|hour| counts(hour).iter().sum()).max().unwrap_or(0)
}

fn in_words(counts: [u64; 3]) -> String {
    let present = counts.into_iter().zip(SERIES).filter(|(count, _)| *count > 0);
    let parts: Vec<_> = present.map(|(count, (word, _))| format!("{} {word}", number(count))).collect();
    if parts.is_empty() { "nothing sent".to_owned() } else { parts.join(", ") }
}

fn clock(hour: &ActivityHour) -> String {
    hour.hour.strftime("%H:%M").to_string()
}

/// A round number at or above the peak, whose half is whole.
fn scale(peak: u64) -> u64 {
    let unit = 10_u64.pow(peak.max(1).ilog10());
    let round = [2, 3, 4, 6, 8, 10].map(|step| step * unit);
    round.into_iter().find(|top| *top >= peak && top % 2 == 0).unwrap_or(peak)
}

/// Each series' top edge and height, in percent of the chart.
fn stack(counts: [u64; 3], top: u64) -> [(f64, f64); 3] {
    let height =
        |count: u64| if count == 0 { 0.0 } else { (count as f64 * 100.0 / top as f64).max(THINNEST_PERCENT) };
    let heights = counts.map(height);
    let squeeze = 100.0 / heights.iter().sum::<f64>().max(100.0);
    let mut edge = 100.0;
    heights.map(|height| {
        edge -= height * squeeze;
        (edge, height * squeeze)
    })
}

fn bars(activity: &Activity, top: u64) -> Markup {
    html! {
        svg.bars viewBox={ "0 0 " (activity.hours.len() * 10) " 100" } preserveAspectRatio="none" role="img"
            aria-label={ "The last 24 hours: " (in_words(totals(activity))) } {
            @for (place, hour) in activity.hours.iter().enumerate() {
                g {
                    title { (clock(hour)) " UTC: " (in_words(counts(hour))) }
                    rect.slot x=(place * 10 + 1) width="8" height="100" {}
                    @for ((class, _), (y, height)) in SERIES.iter().zip(stack(counts(hour), top)) {
                        @if height > 0.0 {
                            rect class=(class) x=(place * 10 + 1) width="8" y=(format!("{y:.1}"))
                                height=(format!("{height:.1}")) {}
                        }
                    }
                }
            }
        }
    }
}

pub fn small(activity: &Activity) -> Markup {
    let summary = in_words(totals(activity));
    html! {
        .spark {
            (bars(activity, peak(activity)))
            span.dim aria-hidden="true" {
                @for part in summary.split_inclusive(", ") { span.whole { (part.trim_end()) } " " }
            }
        }
    }
}

pub fn large(activity: &Activity) -> Markup {
    let top = scale(peak(activity));
    html! {
        dl.figures {
            @for ((class, label), total) in SERIES.iter().zip(totals(activity)) {
                div { dt class={ "swatch " (class) } { (label) } dd { (number(total)) } }
            }
        }
        .chart {
            .scale aria-hidden="true" { @for mark in [top, top / 2, 0] { span { (number(mark)) } } }
            (bars(activity, top))
            .hours aria-hidden="true" {
                @for hour in activity.hours.iter().step_by(4) { span { (clock(hour)) } }
            }
        }
        details.numbers {
            summary { "Show the numbers" }
            p.hint { "What became of each hour's events soon after publishing. Later retries do not count." }
            table {
                thead {
                    tr { th scope="col" { "Hour" } @for (_, label) in SERIES { th scope="col" { (label) } } }
                }
                tbody {
                    @for hour in activity.hours.iter().rev() {
                        tr {
                            th scope="row" { (clock(hour)) } @for count in counts(hour) {
                                td { (number(count)) }
                            }
                        }
                    }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_scale_is_round_and_holds_the_peak() {
        assert_eq!([0, 1, 3, 7, 10, 21, 99, 4001].map(scale), [2, 2, 4, 8, 20, 30, 100, 6000]);
    }

    #[test]
    fn a_lone_failure_shows_and_the_bar_still_fits() {
        let [(_, succeeded), (top, failed), (_, waiting)] = stack([99_999, 1, 0], 100_000);
        assert!(failed > 2.0 && succeeded > 95.0 && waiting == 0.0 && top.abs() < 0.01);
        assert_eq!(stack([0; 3], 0), [(100.0, 0.0); 3]);
    }
}
