//! Lists the sizes of a workload's pods, for as long as it dozes or has requests to restore.

use super::clients::PollClients;
use crate::{
    cluster::{Error, pod_sizes::SizeQuery, pods::PodQuery},
    runtime::job::Job,
    service::{
        execute::{calls::Effect, executor::Completion},
        observe::observation::Observation,
    },
};
use elasti_core::{
    Lane, Step, Time,
    doze::{DozePlan, Listing, PodSizes},
};
use std::rc::Rc;
use tokio::time::Instant;

const NO_RESIZE: &str = "this cluster has no pods/resize, which needs Kubernetes 1.33";

#[derive(Default)]
pub(crate) struct SizeLister {
    pub(crate) sizes: Rc<PodSizes>,
    /// A listing, and when it began.
    running: Option<Job<(Result<Listing, Error>, Time)>>,
}

impl SizeLister {
    /// Takes in the running listing, if it has ended.
    pub(crate) fn collect(&mut self, is_resizing: bool) {
        // It could show the resize, which would then be taken for someone else's.
        if !is_resizing && let Some((outcome, began)) = Job::collect(&mut self.running) {
            let outcome = outcome.map_err(|error| error.to_string().into());
            Rc::make_mut(&mut self.sizes).note_listing(outcome, began);
        }
    }

    /// Takes in a call that has ended, if it was a resize.
    pub(crate) fn note_call(&mut self, call: &Completion, now: Time) {
        let Step::ResizePod {
            resource, lowers, ..
        } = call.step
        else {
            return;
        };
        // A listing that has run beside the write may or may not show it.
        self.running = None;

        let sizes = Rc::make_mut(&mut self.sizes);
        let refusal = match &call.outcome {
            Ok(Effect::Resized(pod)) => return sizes.note_resize(pod.clone(), now),
            Err(Error::Refused(words)) => Some(words.as_str()),
            Err(Error::Missing) => Some(NO_RESIZE),
            _ => None,
        };
        sizes.note_failure(
            refusal.filter(|_| lowers).map(|words| (resource, words)),
            now,
        );
    }

    /// Starts a listing if one is due. Otherwise returns when one will be.
    pub(crate) fn advance(
        &mut self,
        observation: &Observation,
        plan: &DozePlan,
        clients: &PollClients,
    ) -> Option<Instant> {
        let (managed, due) = (
            observation.managed.as_ref()?,
            clients.clock.instant(plan.list_at?),
        );
        if self.running.is_some() {
            return None;
        } else if Instant::now() < due {
            return Some(due);
        }

        let record = observation.object.former_requests.as_deref();
        let query = SizeQuery {
            pods: PodQuery {
                namespace: clients.owner.namespace().into(),
                label_selector: managed.target.pod_selector().unwrap_or_default().into(),
                includes_ended: false,
            },
            target: managed.names.scale_target_ref.clone(),
            record: record.cloned().unwrap_or_default(),
            includes_hpas: plan.is_wanted,
        };
        let (client, lanes, clock) = (
            clients.api.client.clone(),
            clients.api.lanes.clone(),
            clients.clock,
        );
        let list = async move {
            let _permit = lanes.acquire(Lane::Routine, &query.pods.namespace).await;
            let began = clock.now();
            // Boxed, so that the many who wait for a permit do not each carry room for the call.
            (Box::pin(query.run(&client)).await, began)
        };
        self.running = Some(Job::spawn(list, &clients.listener));
        None
    }
}
