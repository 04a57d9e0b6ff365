//! Markdown tables, printed a row at a time.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

static FAILED: AtomicBool = AtomicBool::new(false);

/// A measurement that fails says so in its row, and the others are still taken.
pub fn tolerate<T>(first_cells: &[&str], measured: anyhow::Result<T>) -> Option<T> {
    let fail = |error| {
        FAILED.store(true, Relaxed);
        row(&[first_cells, &[&format!("failed: {error:#}")]].concat());
    };
    measured.map_err(fail).ok()
}

pub fn verdict() -> anyhow::Result<()> {
    anyhow::ensure!(!FAILED.load(Relaxed), "some measurements failed; their rows say why");
    Ok(())
}

pub fn heading(title: &str, columns: &[&str]) {
    println!("\n### {title}\n\n| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()));
}

pub fn row(cells: &[&str]) {
    println!("| {} |", cells.join(" | "));
}

/// Rounded, with commas between the thousands.
pub fn whole(number: f64) -> String {
    match number.round() as u64 {
        small @ ..1000 => small.to_string(),
        large => format!("{},{:03}", whole((large / 1000) as f64), large % 1000),
    }
}

pub fn millis(duration: Duration) -> String {
    format!("{:.2}", duration.as_secs_f64() * 1e3)
}

/// The least value that `percent` in a hundred do not pass.
pub fn percentile(values: &mut [Duration], percent: usize) -> Duration {
    values.sort_unstable();
    values.get((values.len() * percent).div_ceil(100).saturating_sub(1)).copied().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_are_ranked_and_written_as_people_read_them() {
        let mut values: Vec<_> = (1..=200).rev().map(Duration::from_millis).collect();
        assert_eq!([50, 99].map(|percent| millis(percentile(&mut values, percent))), ["100.00", "198.00"]);
        assert_eq!([999.4, 999.5, 5_000_020.0].map(whole), ["999", "1,000", "5,000,020"]);
    }
}
