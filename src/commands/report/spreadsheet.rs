//! The report as CSV. It is one table, and its first column says what each row is.

use super::{Report, figures::Row, leftovers::Leftover};
use crate::commands::output::plain;
use serde::Serialize;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Line {
    section: &'static str,
    name: String,
    reserved_cpu_core_hours: Option<f64>,
    saved_cpu_core_hours: Option<f64>,
    reserved_memory_gib_hours: Option<f64>,
    saved_memory_gib_hours: Option<f64>,
    reserved_gpu_hours: Option<f64>,
    saved_gpu_hours: Option<f64>,
    reserved_cost: Option<f64>,
    saved_cost: Option<f64>,
    share: Option<f64>,
    millicores: Option<i64>,
    mebibytes: Option<i64>,
    gpus: Option<i64>,
    monthly_cost: Option<f64>,
    asleep_share: Option<f64>,
    cause: String,
    fix: String,
}

impl Line {
    fn of_row(
        section: &'static str,
        Row {
            name,
            reserved,
            saved,
            share,
            ..
        }: &Row,
    ) -> Self {
        Self {
            section,
            name: as_text(name),
            reserved_cpu_core_hours: Some(reserved.cpu_core_hours),
            saved_cpu_core_hours: Some(saved.cpu_core_hours),
            reserved_memory_gib_hours: Some(reserved.memory_gib_hours),
            saved_memory_gib_hours: Some(saved.memory_gib_hours),
            reserved_gpu_hours: Some(reserved.gpu_hours),
            saved_gpu_hours: Some(saved.gpu_hours),
            reserved_cost: reserved.cost,
            saved_cost: saved.cost,
            share: *share,
            ..Self::default()
        }
    }

    fn of_leftover(section: &'static str, leftover: &Leftover) -> Self {
        Self {
            section,
            name: as_text(&leftover.title()),
            millicores: Some(leftover.reserves.millicores),
            mebibytes: Some(leftover.reserves.mebibytes),
            gpus: Some(leftover.reserves.gpus),
            monthly_cost: leftover.monthly_cost,
            asleep_share: leftover.asleep_share,
            cause: as_text(&leftover.cause),
            fix: as_text(&leftover.fix),
            ..Self::default()
        }
    }
}

/// A spreadsheet runs a cell that begins as a formula does, unless an apostrophe comes first. Some split
/// cells at semicolons too, whatever the quotes.
fn as_text(text: &str) -> String {
    let guard = |part: &str| match part
        .trim_start_matches([' ', '"'])
        .starts_with(['=', '+', '-', '@'])
    {
        true => format!("'{part}"),
        false => part.into(),
    };
    Vec::from_iter(plain(text).split(';').map(guard)).join(";")
}

pub(super) fn render(report: &Report) -> String {
    let mut lines = Vec::from_iter(report.items.iter().map(|row| Line::of_row("item", row)));
    lines.push(Line::of_row("total", &report.total));
    for (section, leftovers) in [
        ("notEnrolled", &report.not_enrolled),
        ("seldomAsleep", &report.seldom_asleep),
    ] {
        lines.extend(
            leftovers
                .iter()
                .map(|leftover| Line::of_leftover(section, leftover)),
        );
    }

    let mut writer = csv::Writer::from_writer(Vec::new());
    for line in lines {
        writer.serialize(line).expect("it is plain data");
    }
    String::from_utf8_lossy(&writer.into_inner().expect("a Vec takes any write")).into()
}
