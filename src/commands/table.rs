//! The table that `elasti status` prints.

use super::{
    output::{plain, say},
    summary::Summary,
};
use clap::builder::styling::{AnsiColor, Style};

const HEADINGS: [&str; 9] = [
    "NAMESPACE",
    "NAME",
    "PHASE",
    "SINCE",
    "REPLICAS",
    "NEXT SLEEP",
    "ASLEEP",
    "READY",
    "REASON",
];

/// Wide enough for any phase or time that a watch may bring later.
const MIN_WIDTHS: [usize; HEADINGS.len()] = [9, 4, 9, 6, 8, 10, 6, 5, 0];

pub(super) struct Table {
    widths: [usize; HEADINGS.len()],
    first_column: usize,
}

impl Table {
    pub(super) fn fitting(rows: &[Summary]) -> Self {
        let mut widths = MIN_WIDTHS;
        for row in rows {
            for (width, cell) in widths.iter_mut().zip(cells(row)) {
                *width = cell.len().max(*width);
            }
        }
        Self {
            widths,
            first_column: 0,
        }
    }

    pub(super) fn hide_namespaces(&mut self) {
        self.first_column = 1;
    }

    pub(super) fn print_headings(&self) {
        self.print_line(HEADINGS.map(String::from), |_| Style::new());
    }

    pub(super) fn print_row(&self, row: &Summary) {
        self.print_line(cells(row), |heading| match heading {
            "PHASE" => row.colour(),
            "READY" if !row.ready => AnsiColor::Red.on_default(),
            _ => Style::new(),
        });
    }

    fn print_line(&self, cells: [String; HEADINGS.len()], style_under: impl Fn(&str) -> Style) {
        let padded = (self.first_column..HEADINGS.len()).map(|column| {
            let (style, width) = (style_under(HEADINGS[column]), self.widths[column]);
            format!("{style}{:<width$}{style:#}", cells[column])
        });
        say(padded.collect::<Vec<_>>().join("  ").trim_end());
    }
}

fn cells(row: &Summary) -> [String; HEADINGS.len()] {
    [
        Some(row.namespace.clone()),
        Some(row.name.clone()),
        Some(row.phase_name()),
        row.age(),
        row.replicas.map(|replicas| replicas.to_string()),
        row.sleeps_in(),
        row.asleep_share
            .map(|share| format!("{:.0}%", share * 100.0)),
        Some(if row.ready { "True" } else { "False" }.into()),
        Some(plain(&row.reason)),
    ]
    .map(|cell| cell.unwrap_or_else(|| "-".into()))
}
