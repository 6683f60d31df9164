//! What one trigger said.

use elasti_core::Verdict;
use std::time::Duration;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Reading {
    pub(crate) verdict: Verdict,
    /// The kind of cause. The status is rewritten when this changes, not when the message does.
    pub(crate) reason: &'static str,
    pub(crate) message: String,
    /// How long before the poll its evidence ends. There is none if use may have gone uncounted
    /// during the cooldown.
    pub(crate) lag: Option<Duration>,
}

impl Reading {
    pub(super) fn idle(message: String) -> Self {
        Self {
            verdict: Verdict::Idle,
            reason: "BelowThreshold",
            message,
            lag: Some(Duration::ZERO),
        }
    }

    pub(super) fn busy(message: String) -> Self {
        Self {
            verdict: Verdict::Busy,
            reason: "AtOrAboveThreshold",
            message,
            lag: None,
        }
    }

    pub(super) fn unknown(reason: &'static str, message: impl Into<String>) -> Self {
        Self {
            verdict: Verdict::Unknown,
            reason,
            message: message.into(),
            lag: None,
        }
    }
}
