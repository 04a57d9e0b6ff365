//! Lines up cells in columns.

use super::{Span, write_line};

pub fn table(rows: Vec<Vec<Span>>) {
    for line in lay_out(rows) {
        write_line(&line);
    }
}

fn lay_out(mut rows: Vec<Vec<Span>>) -> Vec<Vec<Span>> {
    let columns = rows.iter().map(Vec::len).max().unwrap_or(0);
    for column in 0..columns {
        let width = rows.iter().filter_map(|row| row.get(column)).map(Span::width).max().unwrap_or(0);
        for row in rows.iter_mut().filter(|row| column + 1 < row.len()) {
            row[column] = std::mem::take(&mut row[column]).padded(width + 2);
        }
    }
    rows
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::output::render;

    #[test]
    fn columns_line_up_under_wide_and_escaped_characters() {
        let rows = [["日本", "a"], ["x\ty", "b"], ["z", "c"]].map(|row| row.map(Span::from).to_vec());
        let lines: String = lay_out(rows.to_vec()).iter().map(|line| render(line)).collect();
        assert_eq!(lines, "日本  a\nx\\ty  b\nz     c\n");
    }
}
