//! The kinds of object that `elasti init` looks for, and one that it has found.

use crate::commands::kinds::names_kind;
use elasti_crds::names::ROLLOUT_REVISION_LABEL;
use k8s_openapi::api::core::v1::ServiceSpec;
use serde_json::Value;
use std::fmt;

/// A kind of object that is looked for.
#[derive(Clone, Copy)]
pub(super) struct Kind {
    pub(super) group: &'static str,
    pub(super) version: &'static str,
    pub(super) name: &'static str,
}

pub(super) const ROLLOUT: Kind = Kind {
    group: "argoproj.io",
    version: "v1alpha1",
    name: "Rollout",
};
pub(super) const DEPLOYMENT: Kind = Kind {
    group: "apps",
    version: "v1",
    name: "Deployment",
};
pub(super) const STATEFUL_SET: Kind = Kind {
    name: "StatefulSet",
    ..DEPLOYMENT
};
pub(super) const NETWORK_POLICY: Kind = Kind {
    group: "networking.k8s.io",
    version: "v1",
    name: "NetworkPolicy",
};
pub(super) const ELASTI_SERVICE: Kind = Kind {
    group: "elasti.truefoundry.com",
    version: "v1alpha1",
    name: "ElastiService",
};

pub(super) const CRON_JOB: Kind = Kind {
    group: "batch",
    version: "v1",
    name: "CronJob",
};
pub(super) const SERVICE: Kind = Kind {
    group: "",
    version: "v1",
    name: "Service",
};

/// An object that was found.
#[derive(Clone)]
pub(super) struct Found {
    pub(super) kind: Kind,
    pub(super) name: String,
    pub(super) spec: Value,
    /// An ElastiService has made it, and not from a template.
    pub(super) is_ours: bool,
}

impl Found {
    /// Whether a Service selects this workload's pods.
    pub(super) fn is_selected_by(&self, service: &ServiceSpec) -> bool {
        let mut selector = service.selector.clone().unwrap_or_default();
        selector.remove(ROLLOUT_REVISION_LABEL);
        let labels = &self.spec["template"]["metadata"]["labels"];
        !selector.is_empty() && selector.iter().all(|(name, value)| labels[name] == *value)
    }

    /// Whether it is the workload that someone means by `web` or `deploy/web`.
    pub(super) fn is_called(&self, text: &str) -> bool {
        let (kind, name) = text.split_once('/').unwrap_or((self.kind.name, text));
        name == self.name && names_kind(kind, self.kind.name)
    }

    /// Whether a reference such as a `scaleTargetRef` names it.
    pub(super) fn is_named_by(&self, reference: &Value) -> bool {
        reference["name"] == *self.name
            && reference["kind"].as_str().unwrap_or(DEPLOYMENT.name) == self.kind.name
    }

    /// A count in its spec, raised to 1 if it is less or is missing.
    pub(super) fn at_least_one(&self, field: &str) -> i64 {
        self.spec[field].as_i64().unwrap_or(1).max(1)
    }
}

impl fmt::Display for Found {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} {}", self.kind.name, self.name)
    }
}
