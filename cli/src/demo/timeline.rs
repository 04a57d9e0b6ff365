//! The demo's output.

use std::time::{Duration, Instant};

use crate::output::{self, Span, bold, dim, say};

#[derive(Clone, Copy)]
pub struct Timeline(Instant);

impl Timeline {
    pub fn start() -> Self {
        Self(Instant::now())
    }

    pub fn elapsed(self) -> Duration {
        self.0.elapsed()
    }

    pub fn chapter(self, title: &str) {
        say!();
        say!(bold(title));
    }

    pub fn line(self, who: &str, what: impl IntoIterator<Item = Span>) {
        let start = [dim(format!("{:6.2}s  ", self.elapsed().as_secs_f32())), Span::from(who).padded(10)];
        output::write_line(&start.into_iter().chain(what).collect::<Vec<_>>());
    }

    pub fn tell(self, who: &str, what: impl Into<Span>) {
        self.line(who, [what.into()]);
    }
}

/// Enough of an id to tell it from the others on the screen. A delivery's ends with its endpoint's part.
pub fn short(id: &str) -> String {
    let (prefix, rest) = id.split_once('_').unwrap_or(("", id));
    format!("{prefix}_…{}", rest.get(19..25).unwrap_or(rest))
}
