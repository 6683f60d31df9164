//! The report as one page, with no script and no outside asset. The template escapes all that goes into it.

use super::{
    Report,
    figures::{Measure, Row, amount, percent},
    leftovers::Leftover,
};
use maud::{DOCTYPE, Markup, PreEscaped, html};

/// How many rows get a bar, and how many leftovers of each kind are shown.
const CHARTED: usize = 12;
const LISTED: usize = 20;
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";

pub(super) fn render(report: &Report) -> String {
    let Report {
        since,
        until,
        total,
        measure,
        by,
        ..
    } = report;
    let unit = measure.name();
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                title { "Elasti: " (since) " to " (until) }
                style { (PreEscaped(include_str!("report.css"))) }
            }
            body {
                header {
                    h1 { "What idle workloads have given back" }
                    p.note { (since) " to " (until) ", in UTC. Reserved is what the pods that Elasti manages have requested. "
                        "Saved is what they gave back by sleeping and dozing." }
                }
                dl.headline {
                    div { dt { "Share saved" } dd { (percent(total.share)) } }
                    div { dt { "Saved, in " (unit) } dd { (total.show_part(total.saved, *measure)) } }
                    div { dt { "Reserved, in " (unit) } dd { (total.show_part(total.reserved, *measure)) } }
                }
                @if measure.of(total.dry_run) > 0.0 {
                    p.note { "Dry runs would have saved " (total.show_part(total.dry_run, *measure)) " more." }
                }
                section.chart { h2 { "By day" } (legend(unit)) (by_day(report)) }
                section.chart { h2 { "By " (by) } (legend(unit)) (by_item(report)) }
                section { h2 { "The figures" } (table(report)) }
                (leftovers("Left to save: namespaces that are not enrolled", &report.not_enrolled))
                (leftovers("Left to save: what seldom sleeps", &report.seldom_asleep))
            }
        }
    };
    page.into_string()
}

fn legend(unit: &str) -> Markup {
    html! { p.legend { span { i.saved {} "Saved" } span { i.reserved {} "Reserved" } span { "In " (unit) } } }
}

fn by_day(
    Report {
        days,
        measure,
        since,
        until,
        ..
    }: &Report,
) -> Markup {
    let top = round_up(largest(days, *measure));
    html! {
        div.days {
            div.scale { @for share in [1.0, 0.5, 0.0] { span { (amount(top * share, top).trim_end_matches(".00")) } } }
            div.columns {
                @for day in days { (bar(day, *measure, top, "height")) }
            }
            div.dates { span { (since) } span { (until) } }
        }
    }
}

fn by_item(Report { items, measure, .. }: &Report) -> Markup {
    let top = largest(items, *measure);
    html! {
        div.items {
            @for item in items.iter().take(CHARTED) {
                span.name { (item.name) }
                (bar(item, *measure, top, "width"))
                span.share { (percent(item.share)) " saved" }
            }
        }
        @if items.len() > CHARTED { p.note { "These are the largest " (CHARTED) " of " (items.len()) "." } }
    }
}

/// A row as two blocks, whose `side` is all that there is room for at `top`.
fn bar(row: &Row, measure: Measure, top: f64, side: &str) -> Markup {
    let (reserved, saved) = (measure.of(row.reserved), measure.of(row.saved));
    let length = |value: f64| format!("{side}:{:.2}%", 100.0 * value / top);
    let words = format!(
        "{}: {} reserved, {} saved",
        row.name,
        amount(reserved, top),
        amount(saved, top)
    );
    html! {
        div.bar role="img" aria-label=(words) title=(words) {
            i.reserved style=(length(reserved)) {}
            i.saved style=(length(saved)) {}
        }
    }
}

fn largest(rows: &[Row], measure: Measure) -> f64 {
    rows.iter()
        .map(|row| row.size(measure))
        .fold(0.01, f64::max)
}

/// The least number of few digits that is as large.
fn round_up(number: f64) -> f64 {
    let step = 10_f64.powf(number.log10().floor());
    (number / step).ceil() * step
}

fn table(report: &Report) -> Markup {
    let measures = Measure::in_use(&report.total);
    let line = |row: &Row| {
        html! {
            tr {
                th scope="row" { (row.name) }
                td { (percent(row.share)) }
                @for measure in &measures { @for hours in [row.reserved, row.saved] { td { (report.total.show_part(hours, *measure)) } } }
            }
        }
    };
    html! {
        div.scroll tabindex="0" {
            table {
                thead {
                    tr {
                        th rowspan="2" { (report.by) }
                        th rowspan="2" { "share saved" }
                        @for measure in &measures { th colspan="2" { (measure.name()) } }
                    }
                    tr { @for _ in &measures { th { "reserved" } th { "saved" } } }
                }
                tbody { @for item in &report.items { (line(item)) } }
                tbody.total { (line(&report.total)) }
            }
        }
    }
}

fn leftovers(title: &str, leftovers: &[Leftover]) -> Markup {
    html! {
        @if !leftovers.is_empty() {
            section {
                h2 { (title) }
                ol {
                    @for leftover in leftovers.iter().take(LISTED) {
                        li {
                            p { strong { (leftover.title()) } " " (leftover.size()) "." }
                            p.note { "Cause: " (leftover.cause) "." }
                            code { (leftover.fix) }
                        }
                    }
                }
                @if leftovers.len() > LISTED { p.note { "There are " (leftovers.len() - LISTED) " more." } }
            }
        }
    }
}
