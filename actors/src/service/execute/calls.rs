//! Turns one step of a plan into a call to the API server.

use crate::{
    cluster::{
        Api, Error, Identity, elasti_service, own_service, pod_sizes, private_service, slices,
    },
    kubeelasti,
    scale_target::{Target, TargetChange, TargetClients},
    service::observe::{
        observation::Observation, service_state::ServiceState, written_slices::SliceChange,
    },
    spec::names,
    template::{Admission, Writer, Written},
};
use elasti_core::{
    Plan, SliceWrite, Step, WantedSlice,
    doze::Pod,
    template::{ObjectNames, Try},
};
use elasti_crds::{ElastiServiceStatus, FORMER_REPLICAS, FORMER_REQUESTS};
use elasti_watch::{ElastiService, Key, Slice};
use futures_util::{FutureExt, future::LocalBoxFuture};
use serde_json::json;
use std::rc::Rc;

pub(crate) type Call = LocalBoxFuture<'static, Result<Effect, Error>>;

/// What a successful call has changed.
pub(crate) enum Effect {
    ElastiService {
        before: Rc<ElastiService>,
        after: Rc<ElastiService>,
    },
    Slice {
        service: Key,
        change: SliceChange,
    },
    Target(TargetChange),
    /// A pod, as a resize has left it.
    Resized(Pod),
    /// A try to apply the template has ended.
    Template(Try),
    /// The template's objects have been let go.
    Disowned,
    /// Something that only the watch will show.
    LeftToWatch,
}

/// What the calls of one plan are made from.
pub(crate) struct Calls<'a> {
    pub(crate) api: &'a Api,
    pub(crate) identity: &'a Identity,
    pub(crate) observation: &'a Observation,
    pub(crate) target: Option<&'a dyn Target>,
    pub(crate) plan: &'a Plan<'a>,
    pub(crate) status: Option<ElastiServiceStatus>,
    pub(crate) resolver_namespace: &'a str,
    pub(crate) admission: Option<&'a Rc<Admission>>,
}

impl Calls<'_> {
    /// The call for a step. It fails at once if the object that it concerns is gone.
    pub(crate) fn for_step(self, step: Step) -> Call {
        let call = match step {
            Step::AddFinalizer | Step::RemoveFinalizer => Some(self.toggle_finalizer()),
            Step::RecordReplicas(count) => Some(self.record_replicas(count)),
            Step::RecordRequests => self.record_requests(),
            Step::ResizePod { .. } => self.resize_pod(step),
            Step::ApplyTemplate => self.apply_template(),
            Step::DisownObjects => self.disown_objects(),
            Step::WriteStatus => self.write_status(),
            Step::Target(step) => {
                let clients = TargetClients {
                    routine: &self.api.client,
                    wakes: &self.api.wake_client,
                };
                let call = self.target.and_then(|target| target.call(step, &clients));
                call.map(|call| {
                    call.map(|outcome| outcome.map(Effect::Target))
                        .boxed_local()
                })
            }
            Step::Publish | Step::Withdraw => self
                .plan
                .slice_write
                .as_ref()
                .and_then(|write| self.write_slice(write)),
            Step::WriteDnsSlice => self
                .plan
                .dns_write
                .as_ref()
                .and_then(|write| self.write_slice(write)),
            Step::PutStandIn { service, index } => self.put_stand_in(service, index),
            Step::DeleteStandIn { service } => self
                .services()
                .get(service)
                .map(|stand_in| self.delete_service(&stand_in.key)),
            Step::DeleteKubeElastiSlice { service } => self.delete_kubeelasti_slice(service),
            Step::PutPrivateService { service } => self.put_private_service(service),
            Step::DeletePrivateService { service } => self
                .services()
                .get(service)
                .map(|state| self.delete_service(&state.private_key)),
        };
        call.unwrap_or_else(|| std::future::ready(Err(Error::Missing)).boxed_local())
    }

    fn services(&self) -> &[ServiceState] {
        self.observation
            .managed
            .as_ref()
            .map_or(&[], |managed| &managed.services)
    }

    fn all_services(&self) -> impl Iterator<Item = &ServiceState> {
        self.observation
            .managed
            .iter()
            .flat_map(|managed| managed.all_services())
    }

    fn toggle_finalizer(&self) -> Call {
        let (client, key) = (self.api.client.clone(), self.identity.key.clone());
        let before = self.observation.object.clone();
        Box::pin(async move {
            let after = elasti_service::toggle_finalizer(&client, &key, &before).await?;
            Ok(object_effect(before, after))
        })
    }

    fn record_replicas(&self, count: Option<i32>) -> Call {
        let value = count.map(|count| count.to_string());
        self.record(FORMER_REPLICAS, value, move |stored| {
            stored.former_replicas == count
        })
    }

    fn record_requests(&self) -> Option<Call> {
        let record = Some(self.plan.doze.record.clone()?).filter(|record| !record.is_empty());
        let value = record.as_ref().map(|record| json!(record).to_string());
        Some(self.record(FORMER_REQUESTS, value, move |stored| {
            stored.former_requests.as_deref() == record.as_ref()
        }))
    }

    /// Sets or removes an annotation of the ElastiService. A webhook may have changed what `is_stored` is shown.
    fn record(
        &self,
        annotation: &'static str,
        value: Option<String>,
        is_stored: impl FnOnce(&ElastiService) -> bool + 'static,
    ) -> Call {
        let (client, identity) = (self.api.client.clone(), self.identity.clone());
        let before = self.observation.object.clone();
        Box::pin(async move {
            let after = elasti_service::annotate(&client, &identity, annotation, value).await?;
            match is_stored(&after) {
                true => Ok(object_effect(before, after)),
                false => Err(Error::Altered),
            }
        })
    }

    fn resize_pod(&self, step: Step) -> Option<Call> {
        let resize = self
            .plan
            .doze
            .resizes
            .iter()
            .find(|resize| resize.step() == step)?;
        let (client, pod) = (
            self.api.client.clone(),
            self.identity.key.sibling(&resize.pod.name),
        );
        let patch = pod_sizes::patch_for(resize);
        Some(Box::pin(async move {
            Ok(Effect::Resized(
                pod_sizes::resize(&client, &pod, patch).await?,
            ))
        }))
    }

    fn write_status(self) -> Option<Call> {
        let (client, identity) = (self.api.client.clone(), self.identity.clone());
        let (before, status) = (self.observation.object.clone(), self.status?);
        Some(Box::pin(async move {
            let after = elasti_service::write_status(&client, &identity, &status).await?;
            Ok(object_effect(before, after))
        }))
    }

    fn template_writer(&self) -> Option<Writer> {
        Some(Writer {
            client: self.api.client.clone(),
            admission: self.admission?.clone(),
            owner: self.identity.clone(),
        })
    }

    fn apply_template(&self) -> Option<Call> {
        let (writer, generation) = (self.template_writer()?, self.observation.object.generation);
        let write = self.plan.template_write;
        let named = self.observation.settings.named.as_ref();
        let objects = named.map(|named| ObjectNames::of(&names::for_core(named)));
        Some(Box::pin(async move {
            let Written {
                outcome,
                fingerprint,
            } = writer.apply(generation, write).await?;
            Ok(Effect::Template(Try {
                objects,
                outcome,
                fingerprint,
            }))
        }))
    }

    fn disown_objects(&self) -> Option<Call> {
        let writer = self.template_writer()?;
        Some(Box::pin(async move {
            writer.disown().await?;
            Ok(Effect::Disowned)
        }))
    }

    fn write_slice(&self, write: &SliceWrite) -> Option<Call> {
        match write {
            SliceWrite::Put(wanted) => self.put_slice(wanted),
            SliceWrite::Delete(name) => self.all_services().find_map(|service| {
                let slice = service.slices.iter().find(|slice| *slice.name == **name)?;
                Some(self.delete_slice(service, slice))
            }),
        }
    }

    fn put_slice(&self, wanted: &WantedSlice) -> Option<Call> {
        let client = self.api.client.clone();
        let service = self.identity.key.sibling(wanted.service);
        let state = self.all_services().find(|state| state.key == service)?;
        let uid = &state.public.as_ref()?.uid;
        let manifest = slices::manifest(self.identity, wanted, uid, self.resolver_namespace);
        Some(Box::pin(async move {
            let stored = slices::put(&client, &service, manifest).await?;
            Ok(Effect::Slice {
                service,
                change: SliceChange::Put(Rc::new(stored)),
            })
        }))
    }

    fn delete_slice(&self, service: &ServiceState, slice: &Rc<Slice>) -> Call {
        let client = self.api.client.clone();
        let (service, slice) = (service.key.clone(), slice.clone());
        Box::pin(async move {
            slices::delete(&client, &service.sibling(&slice.name)).await?;
            Ok(Effect::Slice {
                service,
                change: SliceChange::Deleted(slice),
            })
        })
    }

    fn delete_kubeelasti_slice(&self, index: usize) -> Option<Call> {
        let service = self.services().get(index)?;
        Some(self.delete_slice(service, kubeelasti::their_slice(&service.slices)?))
    }

    fn put_private_service(&self, index: usize) -> Option<Call> {
        let service = self.services().get(index)?;
        let (client, identity) = (self.api.client.clone(), self.identity.clone());
        let (public, existing) = (service.public.clone()?, service.private.clone());
        let key = service.private_key.clone();
        Some(Box::pin(async move {
            let twin = private_service::twin_of(&public);
            twin.put(&client, &identity, key.name(), existing.as_deref())
                .await?;
            Ok(Effect::LeftToWatch)
        }))
    }

    fn put_stand_in(&self, service: usize, index: usize) -> Option<Call> {
        let headless = self.observation.managed.as_ref()?.headless.get(service)?;
        let wanted = headless.stand_ins.get(index)?;
        let (client, identity) = (self.api.client.clone(), self.identity.clone());
        let (key, spec, existing) = (
            wanted.key.clone(),
            wanted.spec.clone(),
            wanted.stored.clone(),
        );
        Some(Box::pin(async move {
            spec.put(&client, &identity, key.name(), existing.as_deref())
                .await?;
            Ok(Effect::LeftToWatch)
        }))
    }

    fn delete_service(&self, key: &Key) -> Call {
        let (client, key) = (self.api.client.clone(), key.clone());
        Box::pin(async move {
            own_service::delete(&client, &key).await?;
            Ok(Effect::LeftToWatch)
        })
    }
}

/// Removing the last finalizer of a deleted object removes the object, and gives it no new version.
fn object_effect(before: Rc<ElastiService>, after: ElastiService) -> Effect {
    if after.version > before.version {
        Effect::ElastiService {
            before,
            after: Rc::new(after),
        }
    } else {
        Effect::LeftToWatch
    }
}
