//! The objects that a spec names, each spelled in one way.

use elasti_core::snapshot::{Names, TargetRef};
use elasti_crds::{AutoscalerType, ElastiServiceSpec, Managed, ScaleTargetRef};

/// A kind of workload that needs no discovery, and keeps its count in `spec.replicas`.
pub(crate) struct BuiltinKind {
    pub(crate) api_version: &'static str,
    pub(crate) kind: &'static str,
    pub(crate) plural: &'static str,
}

/// These are also the kinds that KubeElasti knows.
pub(crate) const BUILTIN_KINDS: [BuiltinKind; 3] = [
    BuiltinKind {
        api_version: "apps/v1",
        kind: "Deployment",
        plural: "deployments",
    },
    BuiltinKind {
        api_version: "apps/v1",
        kind: "StatefulSet",
        plural: "statefulsets",
    },
    BuiltinKind {
        api_version: "argoproj.io/v1alpha1",
        kind: "Rollout",
        plural: "rollouts",
    },
];

pub(crate) fn builtin_kind(target: &ScaleTargetRef) -> Option<&'static BuiltinKind> {
    BUILTIN_KINDS
        .iter()
        .find(|builtin| builtin.api_version == target.api_version && builtin.kind == target.kind)
}

/// Whether a workload is a Deployment, a StatefulSet or a Rollout.
pub fn is_builtin(target: &ScaleTargetRef) -> bool {
    builtin_kind(target).is_some()
}

pub(crate) fn is_deployment(target: &ScaleTargetRef) -> bool {
    builtin_kind(target).is_some_and(|builtin| builtin.kind == "Deployment")
}

/// The objects that a spec names.
pub(crate) fn named_by(spec: &ElastiServiceSpec) -> Managed {
    let keda = spec
        .autoscaler
        .as_ref()
        .filter(|autoscaler| autoscaler.type_ == AutoscalerType::Keda);
    let mut services = spec.services().into_iter().map(String::from);
    Managed {
        service: services.next().unwrap_or_default(),
        other_services: services.collect(),
        scale_target_ref: normalise(&spec.scale_target_ref),
        scaled_object: keda.map(|keda| keda.name.as_deref().unwrap_or_default().trim().into()),
    }
}

/// KubeElasti accepts a kind in any letter case, or as its plural. It also goes by the kind alone
/// when the API version is that of another built-in kind, as with a Rollout in `apps/v1`.
pub(crate) fn normalise(target: &ScaleTargetRef) -> ScaleTargetRef {
    let mut api_version = target.api_version.trim();
    let mut kind = target.kind.trim();

    let is_named = |builtin: &&BuiltinKind| {
        kind.eq_ignore_ascii_case(builtin.kind) || kind.eq_ignore_ascii_case(builtin.plural)
    };
    if BUILTIN_KINDS
        .iter()
        .any(|builtin| builtin.api_version == api_version)
        && let Some(builtin) = BUILTIN_KINDS.iter().find(is_named)
    {
        api_version = builtin.api_version;
        kind = builtin.kind;
    }
    if api_version == "batch/v1" && ["cronjob", "cronjobs"].contains(&&*kind.to_lowercase()) {
        kind = "CronJob";
    }
    ScaleTargetRef {
        api_version: api_version.into(),
        kind: kind.into(),
        name: target.name.trim().into(),
    }
}

/// The same names, for the core.
pub(crate) fn for_core(managed: &Managed) -> Names<'_> {
    let target = &managed.scale_target_ref;
    Names {
        services: managed.services().collect(),
        target: TargetRef {
            api_version: &target.api_version,
            kind: &target.kind,
            name: &target.name,
        },
        scaled_object: managed.scaled_object.as_deref(),
    }
}
