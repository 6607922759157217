//! Tables for stdout and progress for stderr.

use comfy_table::{CellAlignment, Table, presets::ASCII_MARKDOWN};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// A Markdown table whose first column is text and whose others are figures.
pub fn table(header: Vec<String>, rows: Vec<Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_style(ASCII_MARKDOWN).set_header(header).add_rows(rows);
    for column in table.column_iter_mut().skip(1) {
        column.set_cell_alignment(CellAlignment::Right);
    }
    table.to_string()
}

/// At least three significant digits, down to a thousandth.
pub fn figure(value: Option<f64>) -> String {
    match value.filter(|value| value.is_finite()) {
        None => "-".to_owned(),
        Some(value) => {
            let decimals = [100.0, 10.0, 1.0].iter().filter(|&&bound| value < bound).count();
            format!("{value:.decimals$}")
        }
    }
}

/// Shown only on a terminal, and cleared when dropped.
pub fn progress(label: &str, length: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{prefix} {bar:30} {elapsed} {msg}");
    ProgressBar::new(length)
        .with_style(style.expect("the template is valid"))
        .with_prefix(label.to_owned())
        .with_finish(ProgressFinish::AndClear)
}
