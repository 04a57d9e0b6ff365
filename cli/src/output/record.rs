//! The API's records, shown to people.

use jiff::Timestamp;

use super::{Span, bold, dim, state, table};
use crate::json::Record;

/// A heading, and the field that is shown under it.
pub type Column = (&'static str, &'static str);

/// Free text is cut in a table. Ids and URLs never are, since people copy them.
const PROSE: [&str; 6] = ["description", "name", "unavailable", "last_error", "error", "response"];
const PROSE_WIDTH: usize = 60;

pub fn records(columns: &[Column], records: &[Record]) {
    let row = |record: &Record| {
        let cells = columns.iter().map(|&(heading, field)| match cell(record, field) {
            // An event type's name is its id.
            cell if PROSE.contains(&field) && heading != columns[0].0 => cell.shortened(PROSE_WIDTH),
            cell => cell,
        });
        cells.collect()
    };
    let headings = columns.iter().map(|(heading, _)| bold(heading)).collect();
    table([headings].into_iter().chain(records.iter().map(row)).collect());
}

/// One line for each field that has a value, but for those that the caller shows in its own way.
pub fn details(record: &Record, except: &[&str]) {
    let fields = record.names().filter(|name| !except.contains(name) && record.has(name));
    table(fields.map(|name| vec![dim(name), cell(record, name)]).collect());
}

pub fn cell(record: &Record, field: &str) -> Span {
    if !record.has(field) {
        return dim(if field == "event_types" { "all" } else { "-" });
    }
    let is_time =
        field.ends_with("_at") || field.ends_with("since") || matches!(field, "at" | "until" | "hour");
    if is_time && let Ok(time) = record.get::<Timestamp>(field) {
        return time.strftime("%Y-%m-%dT%H:%M:%SZ").to_string().into();
    }
    match record.get::<Vec<String>>(field) {
        Ok(words) => words.join(", ").into(),
        Err(_) if matches!(field, "status" | "state" | "health") => state(&record.text(field)),
        Err(_) => record.text(field).into(),
    }
}
