//! The table that `elasti status` prints, in which a group is a tree.

use crate::commands::{
    columns::requests,
    output::{plain, say},
    summary::Summary,
};
use clap::builder::styling::{AnsiColor, Style};
use elasti_crds::{GroupMember, Mode, names::group_member};

const HEADINGS: [&str; 10] = [
    "NAMESPACE",
    "NAME",
    "PHASE",
    "SINCE",
    "REPLICAS",
    "NEXT SLEEP",
    "ASLEEP",
    "SAVING",
    "READY",
    "REASON",
];

/// Wide enough for any phase or time that a watch may bring later.
const MIN_WIDTHS: [usize; HEADINGS.len()] = [9, 4, 9, 6, 8, 10, 6, 11, 5, 0];

/// One line.
pub(super) struct Row {
    cells: [Option<String>; HEADINGS.len()],
    phase_style: Style,
}

impl Row {
    pub(super) fn of(summary: &Summary) -> Self {
        Self::named(summary.name.clone(), summary)
    }

    /// A group's row, and one for each workload that it selects. `services` has its ElastiServices.
    pub(super) fn tree(group: &Summary, services: &[&Summary]) -> Vec<Self> {
        let members = group.members.as_deref().unwrap_or_default();
        let mut rows = vec![Self::named(group.reference(), group)];
        for (index, member) in members.iter().enumerate() {
            let branch = if index + 1 < members.len() {
                "├─"
            } else {
                "└─"
            };
            let generated = || group_member(&member.kind, &member.name);
            let name = member.elasti_service.clone().unwrap_or_else(generated);
            let label = format!("{branch} {}", plain(&name));
            rows.push(
                match services
                    .iter()
                    .find(|summary| summary.name == name && member.elasti_service.is_some())
                {
                    Some(summary) => Self::named(label, summary).with_cause(member),
                    None => Self::unmanaged(&group.namespace, label, member),
                },
            );
        }
        rows
    }

    fn named(name: String, summary: &Summary) -> Self {
        let share = summary.asleep_share;
        Self {
            cells: [
                Some(summary.namespace.clone()),
                Some(name),
                Some(summary.phase_name()),
                summary.age(),
                summary.replicas.map(|replicas| replicas.to_string()),
                summary.sleeps_in(),
                share.map(|share| format!("{:.0}%", share * 100.0)),
                saving(summary),
                Some(if summary.ready { "True" } else { "False" }.into()),
                Some(plain(&summary.reason)),
            ],
            phase_style: summary.colour(),
        }
    }

    fn unmanaged(namespace: &str, name: String, member: &GroupMember) -> Self {
        let mut cells: [_; HEADINGS.len()] = Default::default();
        (cells[0], cells[1]) = (Some(namespace.into()), Some(name));
        cells[HEADINGS.len() - 1] = Some("Starting".into());
        Self {
            cells,
            phase_style: Style::new(),
        }
        .with_cause(member)
    }

    /// Gives a workload that is left out the cause of that for its reason.
    fn with_cause(mut self, member: &GroupMember) -> Self {
        if let Some(why) = &member.left_out {
            self.cells[HEADINGS.len() - 1] = Some(format!("Left out: {}", plain(why)));
        }
        self
    }
}

/// Such as `500m,256Mi,1gpu`. What a dry run would save is in brackets.
fn saving(summary: &Summary) -> Option<String> {
    let text = requests(summary.saving?)?;
    Some(match summary.mode {
        Mode::DryRun => format!("({text})"),
        _ => text,
    })
}

pub(super) struct Table {
    widths: [usize; HEADINGS.len()],
    first_column: usize,
}

impl Table {
    pub(super) fn fitting(rows: &[Row]) -> Self {
        let mut widths = MIN_WIDTHS;
        for row in rows {
            for (width, cell) in widths.iter_mut().zip(&row.cells) {
                *width = cell
                    .as_ref()
                    .map_or(0, |text| text.chars().count())
                    .max(*width);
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
        self.print_row(&Row {
            cells: HEADINGS.map(|heading| Some(heading.into())),
            phase_style: Style::new(),
        });
    }

    pub(super) fn print_row(&self, row: &Row) {
        let padded = (self.first_column..HEADINGS.len()).map(|column| {
            let (text, width) = (
                row.cells[column].as_deref().unwrap_or("-"),
                self.widths[column],
            );
            let style = match (HEADINGS[column], text) {
                ("PHASE", _) => row.phase_style,
                ("READY", "False") => AnsiColor::Red.on_default(),
                _ => Style::new(),
            };
            format!("{style}{text:<width$}{style:#}")
        });
        say(padded.collect::<Vec<_>>().join("  ").trim_end());
    }
}
