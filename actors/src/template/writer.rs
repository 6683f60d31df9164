//! Brings a template's objects to what it says, or lets them go.

use super::{
    admission::{Admission, Admittance},
    objects::{Kind, Objects, Stored},
    render::{Rendered, render},
    source::Source,
};
use crate::{
    cluster::{ApiClient, Error, Identity},
    spec::names::is_deployment,
};
use elasti_core::template::{Fingerprint, FormerObjects, Outcome, TemplateWrite};
use elasti_crds::names::is_object_name;
use elasti_watch::resource_version;
use serde_json::{Value, json};
use std::rc::Rc;

/// `kubectl rollout restart` sets this in the pod template. To take it out would undo the restart.
const RESTARTED_AT: &str = "kubectl.kubernetes.io/restartedAt";

pub(crate) struct Written {
    pub(crate) outcome: Outcome,
    /// How things stood afterwards.
    pub(crate) fingerprint: Fingerprint,
}

pub(crate) struct Writer {
    pub(crate) client: ApiClient,
    pub(crate) admission: Rc<Admission>,
    pub(crate) owner: Identity,
}

/// The two objects that a spec names, as they are stored.
struct Named<'a> {
    workload: &'a str,
    deployment: Option<Stored>,
    service_name: Option<&'a str>,
    service: Option<Stored>,
}

impl Writer {
    /// Applies the template of one generation of the spec.
    pub(crate) async fn apply(
        &self,
        generation: i64,
        TemplateWrite {
            replicas,
            former_objects,
        }: TemplateWrite,
    ) -> Result<Written, Error> {
        let source = Source::read(&self.client, &self.owner).await?;
        let metadata = &source.metadata;
        if metadata.generation != Some(generation) || metadata.deletion_timestamp.is_some() {
            return Err(Error::Conflict);
        }
        let mut fingerprint = Fingerprint {
            generation,
            ..Fingerprint::default()
        };
        let target = source.target();
        let named = self.read(&target.name, source.service()).await?;
        let formers = match former_objects {
            FormerObjects::None => Vec::new(),
            _ => self.find_former_objects(&source).await?,
        };
        let awaits_pods = formers.iter().any(|(_, former)| former.ready_pods() > 0)
            && !named.deployment.as_ref().is_some_and(has_all_its_pods);
        let written = match self.foreign(&named) {
            // The spec is then reported as invalid. No object of another kind can be the template's.
            _ if !is_deployment(&target) => Ok(Outcome::Foreign {
                kind: "the workload",
                name: target.name.clone(),
            }),
            Some(foreign) => Ok(foreign),
            None => {
                self.write(&source, &named, replicas, awaits_pods, &mut fingerprint)
                    .await
            }
        };
        let outcome = match written {
            Err(Error::Refused(why)) => Outcome::Refused(why),
            Ok(Outcome::Applied)
                if awaits_pods
                    || (former_objects == FormerObjects::Keep && !formers.is_empty()) =>
            {
                Outcome::Replacing { awaits_pods }
            }
            outcome => outcome?,
        };
        if outcome == Outcome::Applied {
            for (kind, former) in formers {
                self.objects(kind).delete(former.metadata()).await?;
            }
        }
        Ok(Written {
            outcome,
            fingerprint,
        })
    }

    /// Leaves the objects in place, and no longer owned.
    pub(crate) async fn disown(&self) -> Result<(), Error> {
        // This cannot be undone, so it does not rest on a watch that may lag.
        let source = Source::read(&self.client, &self.owner).await?;
        if source.spec.template.is_some() {
            return Err(Error::Conflict);
        }
        for objects in Kind::BOTH.map(|kind| self.objects(kind)) {
            for object in objects.made().await? {
                objects.disown(object.metadata()).await?;
            }
        }
        Ok(())
    }

    fn objects(&self, kind: Kind) -> Objects<'_> {
        Objects::new(&self.client, &self.owner, kind)
    }

    async fn write(
        &self,
        source: &Source,
        named: &Named<'_>,
        replicas: i32,
        awaits_pods: bool,
        fingerprint: &mut Fingerprint,
    ) -> Result<Outcome, Error> {
        if !is_object_name(named.workload) || !named.service_name.is_none_or(is_object_name) {
            let why = "spec.service and spec.scaleTargetRef.name may have only lower-case letters, digits and dashes";
            return Err(Error::Refused(why.into()));
        }
        match self.admission.judge(source).await? {
            Admittance::Admitted => {}
            Admittance::NotAdmitted => return Ok(Outcome::NotAdmitted),
            Admittance::NoPolicy => return Ok(Outcome::NoPolicy),
            Admittance::NotYetKnown => return Ok(Outcome::Waiting),
        }

        let template = source.spec.template.clone().ok_or(Error::Conflict)?;
        let rendered =
            render(template, named.workload).map_err(|error| Error::Refused(error.to_string()))?;
        if named.service_name.is_some() && rendered.service_ports.is_empty() {
            let why =
                "no container has a port for the Service; list its ports, or remove spec.service";
            return Err(Error::Refused(why.into()));
        }

        // If the Deployment is refused, the Service stays as it is, and so goes on fitting the pods.
        let digest = source.digest();
        let (deployments, existing) = (self.objects(Kind::Deployment), named.deployment.as_ref());
        let spec = deployment_spec(&rendered, existing, replicas);
        let stored = deployments.put(named.workload, existing, spec, &digest);
        fingerprint.deployment_generation = stored.await?.generation;
        // A Service that exists goes on leading to the former pods, until the new ones are ready.
        if let Some(name) = named
            .service_name
            .filter(|_| !awaits_pods || named.service.is_none())
        {
            let spec = json!({"selector": rendered.selector, "ports": rendered.service_ports});
            let services = self.objects(Kind::Service);
            let stored = services.put(name, named.service.as_ref(), spec, &digest);
            fingerprint.service_version = Some(resource_version(&stored.await?));
        }
        Ok(Outcome::Applied)
    }

    async fn read<'a>(
        &self,
        workload: &'a str,
        service_name: Option<&'a str>,
    ) -> Result<Named<'a>, Error> {
        Ok(Named {
            workload,
            deployment: self.objects(Kind::Deployment).get(workload).await?,
            service_name,
            service: match service_name {
                Some(name) => self.objects(Kind::Service).get(name).await?,
                None => None,
            },
        })
    }

    fn foreign(&self, named: &Named) -> Option<Outcome> {
        let stored = [&named.deployment, &named.service];
        let names = [Some(named.workload), named.service_name];
        let mut all = Kind::BOTH.into_iter().zip(names).zip(stored);
        all.find_map(|((kind, name), stored)| {
            let is_foreign = !stored.as_ref()?.is_made_by(&self.owner);
            let (kind, name) = (kind.name(), name?.into());
            is_foreign.then_some(Outcome::Foreign { kind, name })
        })
    }

    async fn find_former_objects(&self, source: &Source) -> Result<Vec<(Kind, Stored)>, Error> {
        let target = source.target();
        let names = [Some(&*target.name), source.service()];
        let mut formers = Vec::new();
        for (kind, name) in Kind::BOTH.into_iter().zip(names) {
            let made = self.objects(kind).made().await?.into_iter();
            formers.extend(
                made.filter(|object| object.metadata().name.as_deref() != name)
                    .map(|object| (kind, object)),
            );
        }
        Ok(formers)
    }
}

fn has_all_its_pods(deployment: &Stored) -> bool {
    deployment.ready_pods() >= deployment.spec["replicas"].as_u64().unwrap_or(1).max(1)
}

/// What the template does not speak of, such as the replicas and the strategy, stays as it is.
fn deployment_spec(rendered: &Rendered, existing: Option<&Stored>, replicas: i32) -> Value {
    let stored = existing
        .map(|stored| &stored.spec)
        .filter(|spec| spec.is_object());
    let mut spec = stored.cloned().unwrap_or(json!({"replicas": replicas}));
    let restarted_at = spec["template"]["metadata"]["annotations"][RESTARTED_AT].take();

    spec["selector"] = json!({"matchLabels": rendered.selector});
    spec["template"] = rendered.pod_template.clone();
    let annotations = &spec["template"]["metadata"]["annotations"];
    if restarted_at.is_string() && (annotations.is_null() || annotations.is_object()) {
        spec["template"]["metadata"]["annotations"][RESTARTED_AT] = restarted_at;
    }
    spec
}
