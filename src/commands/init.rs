//! `elasti init`: writes the ElastiService for a Service, and warns of what would go wrong.

use super::{
    error::Error,
    output::Format,
    resolver_access, review,
    session::{Session, call},
};
use crate::connect::ClusterFlags;
use clap::Args;
use elasti_crds::names::ROLLOUT_REVISION_LABEL;
use k8s_openapi::api::core::v1::{Service, ServiceSpec};
use kube::{
    Api, ResourceExt,
    api::{DynamicObject, ListParams},
    core::{ApiResource, GroupVersionKind},
};
use serde_json::{Value, json};
use std::fmt;

#[derive(Args)]
pub struct Flags {
    /// The Service that callers use
    service: String,
    /// The manifest's format
    #[arg(short, long, default_value = "yaml")]
    output: Format,
    /// Print the NetworkPolicy that lets the resolvers reach its pods, not the ElastiService
    #[arg(long)]
    network_policy: bool,
    /// The namespace that Elasti is installed in, for that policy
    #[arg(long, default_value = "elasti", value_name = "NAMESPACE")]
    elasti_namespace: String,
}

/// A kind of object that is looked for.
#[derive(Clone, Copy)]
struct Kind {
    group: &'static str,
    version: &'static str,
    name: &'static str,
}

const ROLLOUT: Kind = Kind {
    group: "argoproj.io",
    version: "v1alpha1",
    name: "Rollout",
};
const DEPLOYMENT: Kind = Kind {
    group: "apps",
    version: "v1",
    name: "Deployment",
};
const STATEFUL_SET: Kind = Kind {
    name: "StatefulSet",
    ..DEPLOYMENT
};
const NETWORK_POLICY: Kind = Kind {
    group: "networking.k8s.io",
    version: "v1",
    name: "NetworkPolicy",
};
const ELASTI_SERVICE: Kind = Kind {
    group: "elasti.truefoundry.com",
    version: "v1alpha1",
    name: "ElastiService",
};

struct AutoscalerKind {
    kind: Kind,
    /// Its `spec.autoscaler.type` in an ElastiService.
    type_: &'static str,
    /// The field of its own spec that has its fewest replicas.
    minimum_field: &'static str,
}

/// KEDA makes an HPA of its own, so it comes last, and wins.
const AUTOSCALERS: [AutoscalerKind; 2] = [
    AutoscalerKind {
        kind: Kind {
            group: "autoscaling",
            version: "v2",
            name: "HorizontalPodAutoscaler",
        },
        type_: "hpa",
        minimum_field: "minReplicas",
    },
    AutoscalerKind {
        kind: Kind {
            group: "keda.sh",
            version: "v1alpha1",
            name: "ScaledObject",
        },
        type_: "keda",
        minimum_field: "minReplicaCount",
    },
];

/// An object that was found.
#[derive(Clone)]
struct Found {
    kind: Kind,
    name: String,
    spec: Value,
}

impl Found {
    /// Whether a reference such as a `scaleTargetRef` names it.
    fn is_named_by(&self, reference: &Value) -> bool {
        reference["name"] == *self.name
            && reference["kind"].as_str().unwrap_or(DEPLOYMENT.name) == self.kind.name
    }

    /// A count in its spec, raised to 1 if it is less or is missing.
    fn at_least_one(&self, field: &str) -> i64 {
        self.spec[field].as_i64().unwrap_or(1).max(1)
    }
}

impl fmt::Display for Found {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} {}", self.kind.name, self.name)
    }
}

pub async fn run(cluster: &ClusterFlags, flags: Flags) -> Result<(), Error> {
    let mut search = Search {
        session: Session::open(cluster).await?,
        service: flags.service,
        elasti_namespace: flags.elasti_namespace,
        needed_policy: None,
        warnings: Vec::new(),
    };
    let outcome = search.manifest().await;
    match (&outcome, search.needed_policy, flags.network_policy) {
        (Err(_), ..) => {}
        (Ok(_), Some(policy), true) => flags.output.print(&policy),
        (Ok(_), None, true) => eprintln!("No NetworkPolicy keeps the resolvers out."),
        (Ok(manifest), policy, false) => {
            flags.output.print(manifest);
            search
                .warnings
                .extend(policy.map(|policy| resolver_access::warning(&policy)));
        }
    }
    for warning in search.warnings {
        eprintln!("warning: {warning}");
    }
    outcome.map(drop)
}

/// A search of one namespace for what belongs to a Service.
struct Search {
    session: Session,
    service: String,
    elasti_namespace: String,
    /// The policy to add, if the namespace's own keep the resolvers out.
    needed_policy: Option<Value>,
    warnings: Vec<String>,
}

impl Search {
    async fn manifest(&mut self) -> Result<Value, Error> {
        let name = self.service.clone();
        let service = self.service_spec().await?;
        if let Some(why) = elasti_watch::why_unsupported(&service) {
            self.warnings
                .push(format!("Service {name} will never sleep: {why}"));
        }

        self.warnings.extend(
            review::port_finding(&service).map(|finding| format!("Service {name} {finding}")),
        );

        let target = self.target(service).await?;
        let api_version = format!("{}/{}", target.kind.group, target.kind.version);
        let mut spec = json!({
            "service": name,
            "scaleTargetRef": {"apiVersion": api_version, "kind": target.kind.name, "name": target.name},
            "minTargetReplicas": target.at_least_one("replicas"),
            "cooldownPeriod": 900,
            "triggers": [{"type": "traffic"}],
        });
        for candidate in AUTOSCALERS {
            let all = self.list(candidate.kind).await;
            if let Some(autoscaler) = all
                .iter()
                .find(|found| target.is_named_by(&found.spec["scaleTargetRef"]))
            {
                spec["autoscaler"] = json!({"type": candidate.type_, "name": autoscaler.name});
                spec["minTargetReplicas"] = autoscaler.at_least_one(candidate.minimum_field).into();
                if candidate.type_ == "keda"
                    && autoscaler.spec[candidate.minimum_field].as_i64() < Some(1)
                {
                    self.warnings.push(format!(
                        "{autoscaler} has a minReplicaCount of 0, so KEDA would undo each wake; set it to 1"
                    ));
                }
            }
        }

        let existing = self.list(ELASTI_SERVICE).await;
        if let Some(rival) = existing
            .iter()
            .find(|other| other.spec["service"] == *name && other.name != name)
        {
            self.warnings.push(format!(
                "{rival} already names Service {name}, so this one would do nothing; edit that one"
            ));
        }
        Ok(json!({
            "apiVersion": "elasti.truefoundry.com/v1alpha1",
            "kind": ELASTI_SERVICE.name,
            "metadata": {"name": name, "namespace": self.session.namespace},
            "spec": spec,
        }))
    }

    async fn service_spec(&self) -> Result<ServiceSpec, Error> {
        let (name, namespace) = (&self.service, &self.session.namespace);
        let services = Api::<Service>::namespaced(self.session.client.clone(), namespace);
        match call("read the Service", services.get_opt(name)).await? {
            Some(service) => Ok(service.spec.unwrap_or_default()),
            None => Err(Error::NotFound(format!(
                "there is no Service {name} in namespace {namespace}; \
                 `kubectl get services` lists them"
            ))),
        }
    }

    /// The object that holds the replicas of the Service's pods.
    async fn target(&mut self, service: ServiceSpec) -> Result<Found, Error> {
        let mut selector = service.selector.clone().unwrap_or_default();
        selector.remove(ROLLOUT_REVISION_LABEL);

        let rollouts = self.list(ROLLOUT).await;
        let mut workloads = rollouts.clone();
        workloads.extend(self.list(DEPLOYMENT).await);
        workloads.extend(self.list(STATEFUL_SET).await);
        workloads.retain(|workload| {
            let labels = &workload.spec["template"]["metadata"]["labels"];
            !selector.is_empty() && selector.iter().all(|(name, value)| labels[name] == *value)
        });

        let workload = self.only_one(&workloads)?;
        let findings = review::findings(&workload.spec["template"]["spec"]);
        self.warnings.extend(
            findings
                .iter()
                .map(|finding| format!("{workload} {finding}")),
        );
        let policies = self.list(NETWORK_POLICY).await;
        self.needed_policy = resolver_access::needed_policy(&resolver_access::Question {
            namespace: &self.session.namespace,
            elasti_namespace: &self.elasti_namespace,
            service_name: &self.service,
            service: &service,
            template: &workload.spec["template"],
            policies: policies.into_iter().map(|policy| policy.spec).collect(),
        });

        // A Rollout that borrows a Deployment's template is what holds the replicas.
        let borrower = rollouts
            .iter()
            .find(|rollout| workload.is_named_by(&rollout.spec["workloadRef"]));
        Ok(borrower.unwrap_or(workload).clone())
    }

    fn only_one<'a>(&self, workloads: &'a [Found]) -> Result<&'a Found, Error> {
        let name = &self.service;
        match workloads {
            [workload] => Ok(workload),
            [] => Err(Error::NotFound(format!(
                "Service {name} selects the pods of no Deployment, StatefulSet or Rollout; \
                 check its selector"
            ))),
            several => {
                let names: Vec<_> = several.iter().map(Found::to_string).collect();
                Err(Error::Unmet(format!(
                    "Service {name} selects {}, and only one can be scaled; give each a Service",
                    names.join(" and ")
                )))
            }
        }
    }

    /// The namespace's objects of a kind. One that is not installed has none, and one that cannot
    /// be listed gets a warning.
    async fn list(&mut self, kind: Kind) -> Vec<Found> {
        let resource =
            ApiResource::from_gvk(&GroupVersionKind::gvk(kind.group, kind.version, kind.name));
        let Session { client, namespace } = &self.session;
        let api = Api::<DynamicObject>::namespaced_with(client.clone(), namespace, &resource);
        let listing = async {
            match api.list(&ListParams::default()).await {
                Err(kube::Error::Api(status)) if status.code == 404 => Ok(Vec::new()),
                listed => listed.map(|list| list.items),
            }
        };

        let objects = call(&format!("look for a {}", kind.name), listing).await;
        let objects = objects.inspect_err(|error| self.warnings.push(error.to_string()));
        let found = |object: DynamicObject| Found {
            kind,
            name: object.name_any(),
            spec: object.data["spec"].clone(),
        };
        objects.into_iter().flatten().map(found).collect()
    }
}
