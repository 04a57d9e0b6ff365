//! Metrics in CloudWatch's embedded format. Log bytes are billed, so a line is short and often left out.

use hookspan_core::ports::{Clock, System};
use hookspan_core::process::{Counter, Metrics};
use hookspan_model::time::{Time, millis};
use serde_json::{Value, json};

pub fn print(stack: &str, metrics: &Metrics, own: Option<(&'static str, u64)>) {
    if let Some(line) = line(stack, System.now(), take(metrics).chain(own)) {
        println!("{line}");
    }
}

/// Accepted events are left out, so that a publish writes nothing. SQS counts the deliveries for free.
fn take(metrics: &Metrics) -> impl Iterator<Item = (&'static str, u64)> {
    let counters = Counter::ALL.iter().filter(|counter| **counter != Counter::EventsAccepted);
    let lag = ("first_attempt_lag_ms", millis(metrics.take_first_attempt_lag()));
    counters.map(|counter| (counter.name(), metrics.take(*counter))).chain([lag])
}

fn line(stack: &str, now: Time, values: impl Iterator<Item = (&'static str, u64)>) -> Option<Value> {
    let values: Vec<_> = values.filter(|(_, value)| *value > 0).collect();
    if values.is_empty() {
        return None;
    }
    let names: Vec<_> = values.iter().map(|(name, _)| json!({ "Name": name })).collect();
    let directive = json!({ "Namespace": "Hookspan", "Dimensions": [["Stack"]], "Metrics": names });
    let mut line = json!({ "_aws": { "Timestamp": now, "CloudWatchMetrics": [directive] }, "Stack": stack });
    for (name, value) in values {
        line[name] = value.into();
    }
    Some(line)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plain_publish_writes_nothing() {
        let metrics = Metrics::default();
        metrics.add(Counter::EventsAccepted, 100);
        assert_eq!(line("prod", Time(1), take(&metrics)), None);
    }

    #[test]
    fn a_count_is_written_once_and_zeros_never() {
        let metrics = Metrics::default();
        metrics.add(Counter::AttemptsSucceeded, 10);
        let directive = json!({
            "Namespace": "Hookspan",
            "Dimensions": [["Stack"]],
            "Metrics": [{ "Name": "attempts_succeeded" }],
        });
        let expected = json!({
            "_aws": { "Timestamp": 1_800_000_000_000_u64, "CloudWatchMetrics": [directive] },
            "Stack": "prod",
            "attempts_succeeded": 10,
        });
        assert_eq!(line("prod", Time(1_800_000_000_000), take(&metrics)), Some(expected));
        assert_eq!(line("prod", Time(1_800_000_000_000), take(&metrics)), None);
    }
}
