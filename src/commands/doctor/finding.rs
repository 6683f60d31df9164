//! One line of the doctor's report.

use crate::commands::output::{plain, say};
use clap::builder::styling::AnsiColor;
use serde::Serialize;
use std::fmt::Display;

/// The most names that one message lists.
const MAX_NAMES: usize = 5;

/// What a finding is about, in the order of the report. Scripts read the names: change none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Topic {
    Version,
    Rbac,
    Operator,
    Resolvers,
    Reach,
    Agents,
    Kubelets,
    Prometheus,
    Labels,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Level {
    Ok,
    /// Workloads sleep and wake, but some feature or safeguard is missing, or could not be checked.
    Warning,
    Problem,
}

#[derive(Debug, Serialize)]
pub(super) struct Finding {
    pub(super) topic: Topic,
    pub(super) level: Level,
    /// Unless all is well: the object, the cause and the fix.
    pub(super) message: String,
}

impl Topic {
    pub(super) fn finding(self, level: Level, message: impl Display) -> Finding {
        Finding {
            topic: self,
            level,
            message: plain(&message.to_string()),
        }
    }

    pub(super) fn ok(self, message: impl Display) -> Finding {
        self.finding(Level::Ok, message)
    }

    pub(super) fn warning(self, message: impl Display) -> Finding {
        self.finding(Level::Warning, message)
    }

    pub(super) fn problem(self, message: impl Display) -> Finding {
        self.finding(Level::Problem, message)
    }

    pub(super) fn unchecked(self, cause: impl Display) -> Finding {
        self.warning(format_args!("not checked: {cause}"))
    }

    /// The faults, or else the one finding that all is well.
    pub(super) fn or_ok(self, faults: Vec<Finding>, message: impl Display) -> Vec<Finding> {
        match faults.is_empty() {
            true => vec![self.ok(message)],
            false => faults,
        }
    }
}

impl Finding {
    pub(super) fn print(&self) {
        let (level, colour) = match self.level {
            Level::Ok => ("ok", AnsiColor::Green),
            Level::Warning => ("warning", AnsiColor::Yellow),
            Level::Problem => ("PROBLEM", AnsiColor::Red),
        };
        let topic = format!("{:?}", self.topic).to_lowercase();
        let (style, message) = (colour.on_default(), &self.message);
        say(format_args!(
            "{style}{level:8}{style:#} {topic:11} {message}"
        ));
    }
}

/// Such as `a, b, c, d, e and 7 more`.
pub(super) fn some_of(names: impl IntoIterator<Item = impl Display>) -> String {
    let names: Vec<_> = names.into_iter().map(|name| name.to_string()).collect();
    match names.split_at_checked(MAX_NAMES) {
        Some((first, rest @ [_, ..])) => format!("{} and {} more", first.join(", "), rest.len()),
        _ => names.join(", "),
    }
}
