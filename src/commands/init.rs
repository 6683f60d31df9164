//! `elasti init`: writes the ElastiService for a Service or a workload, and warns of what would go wrong.

pub(crate) mod found;
pub(crate) mod group;
pub(crate) mod review;

use super::{
    error::Error,
    kinds::names_kind,
    namespaces,
    output::Format,
    resolver_access,
    safe_defaults::{Trigger, TriggerFlags, keep_data},
    session::{Session, call},
};
use crate::connect::ClusterFlags;
use clap::Args;
use elasti_core::interception::ResolverPlacement;
use elasti_crds::{DEFAULT_GROUP, TEMPLATE_OF};
use elasti_watch::{storage_of, wake_probe};
use found::{
    CRON_JOB, DEPLOYMENT, ELASTI_SERVICE, Found, Kind, NETWORK_POLICY, ROLLOUT, SERVICE,
    STATEFUL_SET,
};
use k8s_openapi::api::core::v1::{Service, ServiceSpec};
use kube::{
    Api, ResourceExt,
    api::{DynamicObject, ListParams},
    core::{ApiResource, GroupVersionKind},
};
use serde_json::{Value, json};

#[derive(Args)]
pub struct Flags {
    /// The Service that callers use, or a workload, such as worker or cronjob/report. With --group: the group's name
    #[arg(required_unless_present = "group")]
    name: Option<String>,
    /// Print an ElastiGroup for the whole namespace, and say what would sleep and what would not
    #[arg(long, conflicts_with = "network_policy")]
    group: bool,
    /// A Service through which people use that group [default: those that are exposed]
    #[arg(
        long,
        requires = "group",
        value_name = "SERVICE",
        value_delimiter = ','
    )]
    entrance: Vec<String>,
    /// The manifest's format
    #[arg(short, long, default_value = "yaml")]
    output: Format,
    /// Print the NetworkPolicy that lets the resolvers reach its pods, not the ElastiService
    #[arg(long)]
    network_policy: bool,
    #[command(flatten)]
    triggers: TriggerFlags,
}

struct AutoscalerKind {
    kind: Kind,
    /// The autoscaler's `spec.autoscaler.type` in an ElastiService.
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

pub async fn run(cluster: &ClusterFlags, flags: Flags) -> Result<(), Error> {
    let session = Session::open(cluster).await?;
    namespaces::own(&session).await?;
    let mut name = flags.name.unwrap_or(DEFAULT_GROUP.into());
    if let Some((kind, service)) = name.split_once('/')
        && names_kind(kind, SERVICE.name)
    {
        name = service.into();
    }
    if flags.group {
        return group::run(
            session,
            &name,
            flags.entrance,
            &flags.triggers,
            flags.output,
        )
        .await;
    }
    let mut search = Search {
        session,
        name,
        triggers: flags.triggers,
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

/// A search of one namespace for what belongs to a Service or a workload.
struct Search {
    session: Session,
    name: String,
    triggers: TriggerFlags,
    /// The policy to add, if the namespace's own keep the resolvers out.
    needed_policy: Option<Value>,
    warnings: Vec<String>,
}

/// A Service that selects the workload's pods.
struct Selecting {
    name: String,
    spec: ServiceSpec,
}

impl Search {
    async fn manifest(&mut self) -> Result<Value, Error> {
        let named_service = self.named_service().await?;
        let rollouts = self.list(ROLLOUT).await;
        let workload = self.workload(named_service.as_ref(), &rollouts).await?;
        let name = match named_service {
            Some(_) => self.name.clone(),
            None => workload.name.clone(),
        };
        let services = self.services(&workload, named_service).await;
        self.review(&workload, &services).await;

        // A Rollout that borrows a Deployment's template is what holds the replicas.
        let mut borrowers = rollouts.iter();
        let borrower = borrowers.find(|rollout| workload.is_named_by(&rollout.spec["workloadRef"]));
        let target = borrower.unwrap_or(&workload);
        let api_version = format!("{}/{}", target.kind.group, target.kind.version);

        let mut spec = json!({
        "scaleTargetRef": {"apiVersion": api_version, "kind": target.kind.name, "name": target.name},
        "minTargetReplicas": target.at_least_one("replicas"),
        "cooldownPeriod": 900,
        });
        if services.is_empty() {
            spec["triggers"] = json!([{"type": "dependents"}]);
        } else if let Some(trigger) = self.triggers.choose(Some(&self.session)).await {
            spec["triggers"] = json!([{"type": trigger}]);
        } else {
            self.warnings.push(self.triggers.no_trigger_warning());
        }
        let ports = services
            .iter()
            .flat_map(|service| review::port_numbers(&service.spec));
        let risk = storage_of(&workload.spec).risk(ports);
        self.warnings.extend(keep_data(&mut spec, &workload, risk));
        let names: Vec<_> = services.iter().map(|service| &service.name).collect();
        if let [first, others @ ..] = &names[..] {
            spec["service"] = json!(first);
            if !others.is_empty() {
                spec["otherServices"] = json!(others);
            }
            if let Some(probe) = wake_probe(&workload.spec["template"]["spec"]) {
                spec["wake"] = json!({"probe": probe});
            }
            let ignored = review::metrics_ports(services.iter().map(|service| &service.spec));
            if !ignored.is_empty() {
                spec["wake"]["ignore"] = json!({"ports": ignored});
            }
        }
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
        for other in existing.iter().filter(|other| other.name != name) {
            let names_it = |service: &&&String| {
                let mut others = other.spec["otherServices"].as_array().into_iter().flatten();
                other.spec["service"] == ***service || others.any(|other| other == **service)
            };
            self.warnings.extend(names.iter().find(names_it).map(|service| {
                format!("{other} already names Service {service}, so this one would do nothing; edit that one")
            }));
        }
        Ok(json!({
            "apiVersion": "elasti.truefoundry.com/v1alpha1",
            "kind": ELASTI_SERVICE.name,
            "metadata": {"name": name, "namespace": self.session.namespace},
            "spec": spec,
        }))
    }

    /// The Service that has the name on the command line, if one has.
    async fn named_service(&self) -> Result<Option<ServiceSpec>, Error> {
        if self.name.contains('/') {
            return Ok(None);
        }
        let Session { client, namespace } = &self.session;
        let services = Api::<Service>::namespaced(client.clone(), namespace);
        let service = call("read the Service", services.get_opt(&self.name)).await?;
        Ok(service.map(|service| service.spec.unwrap_or_default()))
    }

    /// The workload whose pods a Service selects, or else the one that has the name.
    async fn workload(
        &mut self,
        service: Option<&ServiceSpec>,
        rollouts: &[Found],
    ) -> Result<Found, Error> {
        let mut workloads = rollouts.to_vec();
        workloads.extend(self.list(DEPLOYMENT).await);
        workloads.extend(self.list(STATEFUL_SET).await);
        if service.is_none() {
            workloads.extend(self.list(CRON_JOB).await);
        }
        let (name, namespace) = (&self.name, &self.session.namespace);
        workloads.retain(|workload| match service {
            Some(service) => workload.is_selected_by(service),
            None => workload.is_called(name),
        });

        let all = workloads
            .iter()
            .map(Found::to_string)
            .collect::<Vec<_>>()
            .join(" and ");
        match (&workloads[..], service) {
            ([workload], _) => Ok(workload.clone()),
            ([], Some(_)) => Err(Error::NotFound(format!(
                "Service {name} selects the pods of no Deployment, StatefulSet or Rollout; \
                 check its selector"
            ))),
            ([], None) if name.contains('/') => Err(Error::NotFound(format!(
                "there is no {name} in namespace {namespace}; name a Service, Deployment, StatefulSet, Rollout or CronJob"
            ))),
            ([], None) => Err(Error::NotFound(format!(
                "there is no Service {name} in namespace {namespace}, and no workload of that name; \
                 `kubectl get services` lists them"
            ))),
            (_, Some(_)) => Err(Error::Unmet(format!(
                "Service {name} selects {all}, and only one can be scaled; give each a Service"
            ))),
            (_, None) => Err(Error::Unmet(format!(
                "{name} could mean {all}; write the kind too, as in deployment/{name}"
            ))),
        }
    }

    /// All that select a workload's pods. The one on the command line is first, and headless ones last.
    async fn services(&mut self, workload: &Found, named: Option<ServiceSpec>) -> Vec<Selecting> {
        let listed = self.list(SERVICE).await.into_iter();
        let mut services = Vec::new();
        for found in
            listed.filter(|found| !found.is_ours && (named.is_none() || found.name != self.name))
        {
            let spec = serde_json::from_value(found.spec).unwrap_or_default();
            if workload.is_selected_by(&spec) {
                services.push(Selecting {
                    name: found.name,
                    spec,
                });
            }
        }
        services.sort_by_key(|service| review::is_headless(&service.spec));
        let name = self.name.clone();
        services.splice(..0, named.map(|spec| Selecting { name, spec }));
        services
    }

    /// Warns of what would go wrong, and works out whether a NetworkPolicy is needed.
    async fn review(&mut self, workload: &Found, services: &[Selecting]) {
        for Selecting { name, spec } in services {
            let routing = elasti_watch::routing_of(spec);
            let unsupported = routing.why_unsupported(ResolverPlacement::EveryNode);
            self.warnings
                .extend(unsupported.map(|why| format!("Service {name} will never sleep: {why}")));
            if routing.has_local_policy() {
                self.warnings.push(format!(
                    "Service {name} has a Local traffic policy, so it sleeps only if the Helm value \
                     elastiResolver.daemonSet.enabled is set"
                ));
            }
        }
        let mut port_findings = services.iter().filter_map(|Selecting { name, spec }| {
            Some(format!("Service {name} {}", review::port_finding(spec)?))
        });
        if self.triggers.trigger == Some(Trigger::Traffic) {
            self.warnings.extend(port_findings.next());
        }
        let Some(first) = services.first() else {
            self.warnings.push(format!(
                "{workload} has no Service, so it follows whatever needs it; \
                 name it in another ElastiService's spec.needs"
            ));
            return;
        };

        let pod = &workload.spec["template"]["spec"];
        let mut findings = review::findings(pod);
        if services
            .iter()
            .any(|service| review::is_headless(&service.spec))
        {
            findings.extend(review::dns_cache_finding(pod));
        }
        self.warnings.extend(
            findings
                .iter()
                .map(|finding| format!("{workload} {finding}")),
        );

        // One policy has to admit the resolvers to the ports of them all.
        let ports = services
            .iter()
            .flat_map(|service| service.spec.ports.iter().flatten());
        let all_ports = ServiceSpec {
            ports: Some(ports.cloned().collect()),
            ..first.spec.clone()
        };
        let policies = self.list(NETWORK_POLICY).await;
        self.needed_policy = resolver_access::needed_policy(&resolver_access::Question {
            namespace: &self.session.namespace,
            elasti_namespace: &self.triggers.home.elasti_namespace,
            service_name: &first.name,
            service: &all_ports,
            template: &workload.spec["template"],
            policies: policies.into_iter().map(|policy| policy.spec).collect(),
        });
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
            is_ours: !object.labels().contains_key(TEMPLATE_OF)
                && object
                    .owner_references()
                    .iter()
                    .any(|owner| owner.kind == ELASTI_SERVICE.name),
        };
        objects.into_iter().flatten().map(found).collect()
    }
}
