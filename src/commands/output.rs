//! Prints for people and for scripts.

use clap::ValueEnum;
use serde::Serialize;
use std::{fmt::Display, io::Write};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    Json,
    Yaml,
}

impl Format {
    pub(super) fn print(self, value: &impl Serialize) {
        match self {
            Self::Json => say(serde_json::to_string_pretty(value).expect("it is plain data")),
            Self::Yaml => say(format_args!(
                "---\n{}",
                serde_saphyr::to_string(value)
                    .expect("it is plain data")
                    .trim_end()
            )),
        }
    }
}

/// Prints a line, with its colours only on a terminal. A reader that has had enough, such as
/// `head`, ends the program.
pub(super) fn say(line: impl Display) {
    if writeln!(anstream::stdout(), "{line}").is_err() {
        std::process::exit(0);
    }
}

/// Someone else's text on one line, with nothing in it that a terminal would obey.
pub(super) fn plain(text: &str) -> String {
    text.split(char::is_control)
        .map(str::trim)
        .filter(|part| !part.is_empty())
        .collect::<Vec<_>>()
        .join(" ")
}
