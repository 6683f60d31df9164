//! Prints rows of text in columns.

use super::output::{plain, say};
use clap::builder::styling::Style;
use elasti_crds::savings::Resources;

/// One row's text in one column.
#[derive(Default)]
pub(super) struct Cell {
    text: String,
    style: Style,
    is_number: bool,
}

impl Cell {
    /// Anyone's text. None is shown as a dash.
    pub(super) fn text(text: impl AsRef<str>) -> Self {
        let text = Some(plain(text.as_ref())).filter(|text| !text.is_empty());
        Self {
            text: text.unwrap_or("-".into()),
            ..Self::default()
        }
    }

    /// A column that has any is aligned to the right.
    pub(super) fn number(text: impl AsRef<str>) -> Self {
        Self {
            is_number: true,
            ..Self::text(text)
        }
    }

    pub(super) fn styled(self, style: Style) -> Self {
        Self { style, ..self }
    }
}

/// Each row has a cell for each heading.
pub(super) fn print(headings: &[impl AsRef<str>], mut rows: Vec<Vec<Cell>>) {
    rows.insert(0, headings.iter().map(Cell::text).collect());
    let layout = |column: usize| {
        let cells = || rows.iter().map(|row| &row[column]);
        let width = cells().map(|cell| cell.text.chars().count()).max();
        (width.unwrap_or(0), cells().any(|cell| cell.is_number))
    };
    let layouts = Vec::from_iter((0..headings.len()).map(layout));
    for row in &rows {
        let padded =
            row.iter()
                .zip(&layouts)
                .map(
                    |(Cell { text, style, .. }, &(width, is_number))| match is_number {
                        true => format!("{style}{text:>width$}{style:#}"),
                        false => format!("{style}{text:<width$}{style:#}"),
                    },
                );
        say(Vec::from_iter(padded).join("  ").trim_end());
    }
}

/// Requests such as `500m,256Mi,1gpu`, unless there are none.
pub(super) fn requests(resources: Resources) -> Option<String> {
    let amounts = [
        (resources.millicores, "m"),
        (resources.mebibytes, "Mi"),
        (resources.gpus, "gpu"),
    ];
    let given = amounts.into_iter().filter(|(amount, _)| *amount > 0);
    let texts = given.map(|(amount, unit)| format!("{amount}{unit}"));
    texts.reduce(|all, text| format!("{all},{text}"))
}
