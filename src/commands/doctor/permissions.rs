//! Whether each program's service account has the rights that sleeping and waking take.

use super::{
    finding::{Finding, Topic, some_of},
    pods::{OwnPod, Pods},
};
use crate::{
    commands::{error::Error, session::call},
    installation::Installation,
    lease,
};
use futures_util::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec,
};
use kube::{Api, api::PostParams};

/// The most served namespaces that are checked.
const MAX_NAMESPACES: usize = 50;
const CALLS_IN_FLIGHT: usize = 16;

/// Verbs on one resource.
struct Rule {
    group: &'static str,
    resource: &'static str,
    verbs: &'static [&'static str],
}

const fn rule(group: &'static str, resource: &'static str, verbs: &'static [&'static str]) -> Rule {
    Rule {
        group,
        resource,
        verbs,
    }
}

/// What a program needs in each served namespace, and on the Leases of its own.
struct Needs {
    served: &'static [Rule],
    leases: Rule,
}

const ELASTI: &str = "elasti.truefoundry.com";
const SLICES: &str = "discovery.k8s.io";
const LEASES: &str = "coordination.k8s.io";
const READ: &[&str] = &["list", "watch"];

const OPERATOR: Needs = Needs {
    served: &[
        rule(ELASTI, "elastiservices", &["list", "watch", "patch"]),
        rule(ELASTI, "elastiservices/status", &["patch"]),
        rule(ELASTI, "elastigroups", READ),
        rule("apps", "deployments", READ),
        rule("apps", "deployments/scale", &["patch"]),
        rule("apps", "statefulsets", READ),
        rule("apps", "statefulsets/scale", &["patch"]),
        rule(
            SLICES,
            "endpointslices",
            &["list", "watch", "create", "patch", "delete"],
        ),
        rule("", "services", READ),
        rule("", "pods", &["get", "list"]),
        rule("", "pods/resize", &["patch"]),
        rule("networking.k8s.io", "networkpolicies", READ),
    ],
    leases: rule(
        LEASES,
        "leases",
        &["create", "list", "watch", "get", "update"],
    ),
};
const RESOLVER: Needs = Needs {
    served: &[
        rule(ELASTI, "elastiservices", READ),
        rule(SLICES, "endpointslices", READ),
        rule("", "services", READ),
        rule("", "pods", &["get"]),
    ],
    leases: rule(LEASES, "leases", READ),
};
const AGENT: Needs = Needs {
    served: &[rule(ELASTI, "elastiservices", READ), rule("", "pods", READ)],
    leases: rule(LEASES, "leases", READ),
};

/// One verb of a rule, in one namespace. An empty namespace means all.
struct Right<'a> {
    rule: &'a Rule,
    verb: &'a str,
    namespace: &'a str,
}

pub(super) async fn check(installation: &Installation, pods: &Pods) -> Result<Vec<Finding>, Error> {
    let components = [
        (&pods.operators, OPERATOR),
        (&pods.resolvers, RESOLVER),
        (&pods.agents, AGENT),
    ];
    let mut faults = Vec::new();
    for (pods, needs) in components {
        let Some(OwnPod {
            service_account, ..
        }) = pods.first()
        else {
            continue;
        };
        let lacking = lacking(installation, service_account, &needs).await?;
        if !lacking.is_empty() {
            faults.push(Topic::Rbac.problem(format_args!(
                "service account {service_account} may not {}; \
                 upgrade the Helm release, or apply the manifest again, to put its roles back",
                some_of(lacking)
            )));
        }
    }
    Ok(Topic::Rbac.or_ok(
        faults,
        "each program has the rights for sleeping and waking",
    ))
}

async fn lacking(
    installation: &Installation,
    account: &str,
    needs: &Needs,
) -> Result<Vec<String>, Error> {
    let served = installation.served_namespaces().split(',');
    let served = served.take(MAX_NAMESPACES);
    let rules = served.flat_map(|namespace| needs.served.iter().map(move |rule| (rule, namespace)));
    let rules = rules.chain([(&needs.leases, installation.namespace.as_str())]);
    let rights = rules.flat_map(|(rule, namespace)| {
        rule.verbs.iter().map(move |verb| Right {
            rule,
            verb,
            namespace,
        })
    });

    let api = Api::<SubjectAccessReview>::all(installation.client.clone());
    let ask = async |right: Right<'_>| {
        let review = right.review(&installation.namespace, account);
        let answer = call("review rights", api.create(&PostParams::default(), &review)).await?;
        let is_allowed = answer.status.is_some_and(|status| status.allowed);
        Ok::<_, Error>((!is_allowed).then(|| right.describe()))
    };
    let answers = stream::iter(rights).map(ask).buffered(CALLS_IN_FLIGHT);
    let answers: Vec<_> = answers.try_collect().await?;
    Ok(answers.into_iter().flatten().collect())
}

impl Right<'_> {
    fn review(&self, home: &str, account: &str) -> SubjectAccessReview {
        let Rule {
            group, resource, ..
        } = *self.rule;
        let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
        let is_election = group == LEASES && ["get", "update"].contains(&self.verb);
        let spec = SubjectAccessReviewSpec {
            user: Some(format!("system:serviceaccount:{home}:{account}")),
            groups: Some(vec![
                "system:authenticated".into(),
                "system:serviceaccounts".into(),
                format!("system:serviceaccounts:{home}"),
            ]),
            resource_attributes: Some(ResourceAttributes {
                group: Some(group.into()),
                resource: Some(resource.into()),
                subresource: Some(subresource.into()),
                name: is_election.then(|| lease::NAME.into()),
                verb: Some(self.verb.into()),
                namespace: Some(self.namespace.into()),
                ..ResourceAttributes::default()
            }),
            ..SubjectAccessReviewSpec::default()
        };
        SubjectAccessReview {
            spec,
            ..SubjectAccessReview::default()
        }
    }

    fn describe(&self) -> String {
        let (verb, resource) = (self.verb, self.rule.resource);
        match self.namespace {
            "" => format!("{verb} {resource}"),
            namespace => format!("{verb} {resource} in {namespace}"),
        }
    }
}
