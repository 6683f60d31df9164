//! The error for a field of a spec that cannot be used.

use std::fmt::Display;

/// A field whose value cannot be used. It reads as one sentence, such as
/// `spec.cooldownPeriod is not valid; write seconds`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{path} {problem}")]
pub struct BadField {
    path: String,
    problem: String,
}

impl BadField {
    /// `path` is the field's place in the object. `problem` gives the cause, and then the fix.
    pub fn new(path: impl Display, problem: impl Display) -> Self {
        Self {
            path: path.to_string(),
            problem: problem.to_string(),
        }
    }

    /// The same, for the field `key` of the map at `path`.
    pub fn under(path: &str, key: &str, problem: impl Display) -> Self {
        Self::new(format_args!("{path}.{key}"), problem)
    }
}
