//! All that the client commands print. Text is made safe for a terminal here, so no caller can forget to.

mod record;
mod table;
mod text;

use std::io::{self, IsTerminal, Write};
use std::sync::{LazyLock, OnceLock};

use indicatif::{ProgressBar, ProgressStyle};

pub use record::{Column, cell, details, records};
pub use table::table;
pub use text::{Span, bad, bold, clock, count, dim, good, render, span_of_time, state, warn};

static WRITE_ERROR: OnceLock<io::Error> = OnceLock::new();

/// Prints one line of spans on standard output.
macro_rules! say {
    ($($span:expr),* $(,)?) => { $crate::output::write_line(&[$($crate::output::Span::from($span)),*]) };
}

/// Prints one line of spans on standard error, where it stays out of a script's way.
macro_rules! note {
    ($($span:expr),* $(,)?) => { $crate::output::write_note(&[$($crate::output::Span::from($span)),*]) };
}
pub(crate) use {note, say};

pub fn write_line(spans: &[Span]) {
    write_to(anstream::stdout(), render(spans).as_bytes());
}

pub fn write_note(spans: &[Span]) {
    // There is nowhere left to report a failure to.
    let _ = anstream::stderr().write_all(render(spans).as_bytes());
}

/// Prints text of several lines, indented.
pub fn block(text: &str) {
    for line in text.lines() {
        say!("  ", line.replace('\t', "    "));
    }
}

/// Prints JSON and a line end.
pub fn json(text: &str) {
    json_part(&format!("{text}\n"));
}

/// A pipe or file gets the very bytes. A terminal gets the same value with its control characters escaped.
pub fn json_part(text: &str) {
    static TERMINAL: LazyLock<bool> = LazyLock::new(|| io::stdout().is_terminal());
    if *TERMINAL { verbatim(text::safe_json(text).as_bytes()) } else { verbatim(text.as_bytes()) }
}

/// Only for bytes that this program made.
pub fn verbatim(bytes: &[u8]) {
    write_to(io::stdout().lock(), bytes);
}

/// A failed write does not stop the command, whose clean-up and exit code still matter.
fn write_to(mut stream: impl Write, bytes: &[u8]) {
    if !is_closed()
        && let Err(error) = stream.write_all(bytes).and_then(|()| stream.flush())
    {
        WRITE_ERROR.get_or_init(|| error);
    }
}

/// Whether nobody reads standard output any more, so that a command that only prints can end.
pub fn is_closed() -> bool {
    WRITE_ERROR.get().is_some()
}

/// A reader that has seen enough, as `head` does, is no error. A full disk is.
pub fn check_written() -> anyhow::Result<()> {
    match WRITE_ERROR.get() {
        Some(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            anyhow::bail!("cannot write to standard output: {error}")
        }
        _ => Ok(()),
    }
}

/// A bar on standard error, or a spinner if the length is not known. Only a terminal shows it.
pub fn progress(length: Option<u64>) -> ProgressBar {
    let (bar, template) = match length {
        Some(length) => (ProgressBar::new(length), "{bar:30.cyan/dim} {percent:>3}%  {msg}  {eta} left"),
        None => (ProgressBar::new_spinner(), "{spinner:.cyan} {msg}"),
    };
    bar.set_style(ProgressStyle::with_template(template).expect("the templates are valid"));
    bar.enable_steady_tick(std::time::Duration::from_millis(100));
    bar.with_finish(indicatif::ProgressFinish::AndClear)
}
