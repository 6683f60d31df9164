//! Why a pod keeps a request although its workload dozes, and the wording of that.

use super::resource::{MAX_REQUESTS, Resource};
use std::fmt;

/// Why a request stays as it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(
    missing_docs,
    reason = "each variant's message, below, says what it means"
)]
pub enum Obstacle<'a> {
    Operated,
    NoPods,
    Unlisted(&'a str),
    NoRequest,
    Guaranteed,
    PodRequests,
    Vpa,
    Hpa(&'a str),
    Restarts(&'a str),
    InitContainer,
    DataAtRisk,
    Unmeasured,
    InUse,
    TooMany,
    Refused(&'a str),
    Infeasible,
    Contested,
}

/// The cause and the fix, worded to follow "since".
impl fmt::Display for Obstacle<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Operated => out.write_str("its own operator makes its pods, and would undo that"),
            Self::NoPods => out.write_str("it has no ready pod of a ReplicaSet or a StatefulSet of its own"),
            Self::Unlisted(error) => write!(out, "its pods or its HPAs cannot be listed ({error})"),
            Self::NoRequest => out.write_str("its pods request none"),
            Self::Guaranteed => out.write_str(
                "its pods are Guaranteed, so their requests could fall only with their limits (remove the CPU limit)",
            ),
            Self::PodRequests => out.write_str(
                "its pods have requests as a whole (move those from spec.resources to the containers)",
            ),
            Self::Vpa => out.write_str("a VerticalPodAutoscaler would undo that (give it the updateMode Off)"),
            Self::Hpa(name) => write!(
                out,
                "HorizontalPodAutoscaler {name} would add pods (give it a target by AverageValue, not by Utilization)"
            ),
            Self::Restarts(container) => write!(
                out,
                "container {container} would be restarted (give it the resizePolicy NotRequired)"
            ),
            Self::InitContainer => out.write_str(
                "a pod holds its largest init container's request for life (lower that request)",
            ),
            Self::DataAtRisk => out.write_str("an eviction would lose its data"),
            Self::Unmeasured => out.write_str("only the node agent measures its use, for the connections and dependents triggers"),
            Self::InUse => out.write_str("its pods use nearly all of it"),
            Self::TooMany => write!(out, "its pods have over {} requests together", MAX_REQUESTS),
            Self::Refused(words) => write!(out, "the API server refuses the resize ({words})"),
            Self::Infeasible => out.write_str("the kubelet calls the resize Infeasible, as on a node with swap"),
            Self::Contested => out.write_str("something else resizes its pods"),
        }
    }
}

/// What the conditions say of a doze. Its `Display` continues the message of the `Asleep` condition.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Note<'a> {
    pub(crate) is_dozing: bool,
    /// For each resource, why some pod keeps its request.
    pub(crate) obstacles: [Option<Obstacle<'a>>; 2],
    /// A pod that has been given its requests back, and whose node has no room for them.
    pub(crate) deferred_pod: Option<&'a str>,
    /// The pods have not been listed yet.
    pub(crate) is_provisional: bool,
}

impl fmt::Display for Note<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_dozing {
            out.write_str("; meanwhile its pods doze, with small requests")?;
        }
        if let [Some(cpu), Some(memory)] = self.obstacles
            && cpu == memory
            && !self.is_dozing
        {
            return write!(
                out,
                "; it cannot give back CPU or memory by dozing, since {cpu}"
            );
        }
        for (resource, obstacle) in Resource::ALL.iter().zip(self.obstacles) {
            if let Some(obstacle) = obstacle {
                write!(
                    out,
                    "; it cannot give back {resource} by dozing, since {obstacle}"
                )?;
            }
        }
        Ok(())
    }
}
