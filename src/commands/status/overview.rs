//! The table that `elasti status -A` prints, in which a group is one row.

use crate::commands::{
    columns::{self, Cell},
    summary::Summary,
};
use clap::builder::styling::{AnsiColor, Style};
use elasti_crds::Phase;

const HEADINGS: [&str; 7] = [
    "NAMESPACE",
    "NAME",
    "PHASE",
    "SINCE",
    "RESERVED",
    "READY",
    "KEPT AWAKE BY",
];
/// `elasti why` has the rest.
const LONGEST_CAUSE: usize = 90;

pub(super) fn print<'a>(summaries: impl Iterator<Item = &'a Summary>) {
    columns::print(&HEADINGS, summaries.map(row).collect());
}

fn row(summary: &Summary) -> Vec<Cell> {
    let (ready, style) = match summary.ready {
        true => ("True", Style::new()),
        false => ("False", AnsiColor::Red.on_default()),
    };
    vec![
        Cell::text(&summary.namespace),
        Cell::text(summary.reference()),
        Cell::text(summary.phase_name()).styled(summary.colour()),
        Cell::text(summary.age().unwrap_or_default()),
        Cell::text(
            summary
                .reserved
                .and_then(columns::requests)
                .unwrap_or_default(),
        ),
        Cell::text(ready).styled(style),
        Cell::text(cause(summary)),
    ]
}

fn cause(summary: &Summary) -> String {
    if summary.phase == Some(Phase::Asleep) {
        return String::new();
    }
    let cause = format!("{} ({})", summary.reason, summary.message);
    match cause.char_indices().nth(LONGEST_CAUSE) {
        Some((end, _)) => format!("{}…)", &cause[..end]),
        None => cause,
    }
}
