//! The report for a terminal.

use super::{
    Report,
    figures::{Measure, Row, percent},
    leftovers::Leftover,
};
use crate::commands::{
    columns::{self, Cell},
    output::{plain, say},
};

/// How many leftovers of each kind are shown.
const LISTED: usize = 10;

pub(super) fn print(report: &Report) {
    let Report {
        since,
        until,
        total,
        measure,
        ..
    } = report;
    say(format_args!(
        "From {since} to {until}, in UTC. The share is of {}.\n",
        measure.name()
    ));

    let measures = Measure::in_use(total);
    let mut headings = vec![report.by.to_uppercase(), "SHARE SAVED".into()];
    for measure in &measures {
        headings.extend([
            format!("{} RESERVED", measure.name().to_uppercase()),
            "SAVED".into(),
        ]);
    }
    let cells = |row: &Row| {
        let mut cells = vec![Cell::text(&row.name), Cell::number(percent(row.share))];
        for measure in &measures {
            cells.extend(
                [row.reserved, row.saved]
                    .map(|hours| Cell::number(total.show_part(hours, *measure))),
            );
        }
        cells
    };
    columns::print(
        &headings,
        report.items.iter().chain([total]).map(cells).collect(),
    );
    if measure.of(total.dry_run) > 0.0 {
        say(format_args!(
            "Dry runs would have saved {} more, in {}.",
            total.show_part(total.dry_run, *measure),
            measure.name()
        ));
    }

    print_leftovers("Not enrolled", &report.not_enrolled);
    print_leftovers("Seldom asleep", &report.seldom_asleep);
}

fn print_leftovers(title: &str, leftovers: &[Leftover]) {
    if !leftovers.is_empty() {
        say(format_args!("\n{title}:"));
    }
    for leftover in leftovers.iter().take(LISTED) {
        say(format_args!("  {}: {}", leftover.title(), leftover.size()));
        say(format_args!("    cause: {}", plain(&leftover.cause)));
        say(format_args!("    fix:   {}", leftover.fix));
    }
    if leftovers.len() > LISTED {
        say(format_args!(
            "  and {} more, which `-o csv` lists",
            leftovers.len() - LISTED
        ));
    }
}
