//! Works out what each pod is to request, and the writes that lead there.
//!
//! A request is lowered only once the stored record has it, and an entry leaves the record only once a
//! listing shows that its request is back. So the owner's requests can be restored after a crash at any step.

use super::{
    listing::{Footprint, Listing, Pending, Pod, PodSizes, Request},
    obstacle::{Note, Obstacle},
    record::{self, Entry, FormerRequests},
    resource::{Amounts, MAX_REQUESTS, Resource},
};
use crate::service::step::Step;

const MEBIBYTE: u64 = 1 << 20;
/// The least that a container is left with.
const SMALLEST: Amounts = Amounts {
    millicores: 5,
    bytes: 8 * MEBIBYTE,
};
/// A pod is left this much on top of five quarters of its peak memory.
const MEMORY_MARGIN: u64 = 16 * MEBIBYTE;
/// The share of its CPU that a pod is left with, if its use has not been measured.
const UNMEASURED_SHARE: f64 = 0.05;
/// A pod that would be left with more than this share is not resized.
const LARGEST_SHARE: f64 = 0.9;

/// What is to become of the pods' requests.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Goal {
    /// They are to be small.
    Shrink,
    /// Those that are small stay so, and no other is lowered.
    Keep,
    /// They are to be what their owner has asked for.
    Restore,
    /// The pods are being stopped.
    Forget,
}

/// One write to `pods/resize`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Resize<'a> {
    /// The pod.
    pub pod: &'a Pod,
    /// Its requests for one resource, each with its new amount.
    pub changes: Vec<(&'a Request, u64)>,
    /// The step, which has the pod's place in the listing.
    step: Step,
}

impl Resize<'_> {
    /// The step that makes this write.
    pub fn step(&self) -> Step {
        self.step
    }
}

/// What the sizes are worked out from.
pub(super) struct Sizer<'a> {
    pub(super) goal: Goal,
    pub(super) sizes: &'a PodSizes,
    pub(super) listing: &'a Listing,
    pub(super) record: Option<&'a FormerRequests>,
    pub(super) footprints: &'a [Footprint],
    pub(super) has_data_at_risk: bool,
    /// The listing is no proof that an entry is no longer needed.
    pub(super) keeps_entries: bool,
    /// An entry stays until the kubelet has put the restored request in force.
    pub(super) awaits_kubelet: bool,
}

#[derive(Default)]
pub(super) struct Sizing<'a> {
    pub(super) resizes: Vec<Resize<'a>>,
    /// The record, if it is to change.
    pub(super) record: Option<FormerRequests>,
    /// What the scheduler no longer counts.
    pub(super) given_back: Amounts,
    /// What it would not count once the pods had been resized.
    pub(super) planned: Amounts,
    /// The kubelets have put every request in force.
    pub(super) is_settled: bool,
    pub(super) note: Note<'a>,
}

/// A request, what its owner has asked for, and what it is to be.
struct Target<'a> {
    request: &'a Request,
    key: String,
    former: u64,
    amount: u64,
}

impl<'a> Sizer<'a> {
    pub(super) fn plan(&self) -> Sizing<'a> {
        let mut sizing = Sizing {
            is_settled: true,
            ..Sizing::default()
        };
        let stored = self.record.cloned().unwrap_or_default();
        let mut record = match self.keeps_entries {
            true => stored.clone(),
            false => FormerRequests::default(),
        };

        for (index, pod) in self.listing.pods.iter().enumerate() {
            let mut is_changing = false;
            for resource in Resource::ALL {
                let mut targets = self.restored(pod, resource);
                let has_room = stored.0.len().max(record.0.len()) + targets.len() <= MAX_REQUESTS;
                if let Err(obstacle) = self.lower(pod, resource, has_room, &mut targets) {
                    sizing.note.obstacles[resource as usize].get_or_insert(obstacle);
                }
                sizing.count(pod, resource, &targets);

                // An Infeasible resize does not say which request is the cause, so memory is lowered after CPU has been.
                if is_changing {
                    for target in &mut targets {
                        target.amount = target.amount.max(target.request.amount);
                    }
                }
                is_changing = targets
                    .iter()
                    .any(|target| target.amount != target.request.in_force);
                let entries = targets
                    .iter()
                    .filter_map(|target| Some((target.key.clone(), self.entry(target)?)));
                record.0.extend(entries);
                sizing
                    .resizes
                    .extend(self.resize(index, resource, &targets));
                if pod.pending == Some(Pending::Deferred) && !is_in_force(pod, resource) {
                    sizing.note.deferred_pod.get_or_insert(&pod.name);
                }
                sizing.is_settled &= is_in_force(pod, resource);
            }
        }

        if self.goal == Goal::Shrink && !self.listing.pods.iter().any(|pod| pod.is_ready) {
            sizing.note.obstacles = [Some(Obstacle::NoPods); 2];
        }
        sizing.record = (record != stored).then_some(record);
        sizing
    }

    fn stored(&self, key: &str) -> Option<&'a Entry> {
        self.record?.0.get(key)
    }

    /// A pod's requests for one resource, each at what its owner has asked for.
    fn restored(&self, pod: &'a Pod, resource: Resource) -> Vec<Target<'a>> {
        let target = |request: &'a Request| {
            let key = record::key(pod, request);
            let ours = self
                .stored(&key)
                .filter(|entry| entry.lowered.contains(&request.amount));
            let former = ours.map_or(request.amount, |entry| entry.former.max(request.amount));
            Target {
                request,
                key,
                former,
                amount: if self.goal == Goal::Forget {
                    request.amount
                } else {
                    former
                },
            }
        };
        pod.requests_for(resource).map(target).collect()
    }

    /// Lowers the targets as far as the goal says, and as is safe.
    fn lower(
        &self,
        pod: &'a Pod,
        resource: Resource,
        has_room: bool,
        targets: &mut [Target<'a>],
    ) -> Result<(), Obstacle<'a>> {
        let is_small = targets
            .iter()
            .any(|target| target.request.amount < target.former);
        if !matches!(self.goal, Goal::Shrink | Goal::Keep) || !(pod.is_ready || is_small) {
            return Ok(());
        }
        let floor = self.floor(pod, resource)?;
        let used = self
            .footprints
            .iter()
            .find(|footprint| footprint.pod == pod.name);
        let used = used
            .map(|footprint| footprint.used[resource])
            .filter(|used| resource == Resource::Cpu || *used > 0);

        // The kubelet evicts first those who use more memory than they request, so that follows the peak up.
        let requested: u64 = targets.iter().map(|target| target.request.amount).sum();
        if is_small && (resource == Resource::Cpu || used.is_none_or(|peak| peak <= requested)) {
            targets
                .iter_mut()
                .for_each(|target| target.amount = target.request.amount);
            return Ok(());
        }

        let former: u64 = targets.iter().map(|target| target.former).sum();
        let share = match (resource, used) {
            _ if former == 0 => return Err(Obstacle::NoRequest),
            _ if pod.init_requests[resource] >= former => return Err(Obstacle::InitContainer),
            (Resource::Cpu, None) => UNMEASURED_SHARE,
            (Resource::Cpu, Some(idle)) => 2.0 * idle as f64 / former as f64,
            (Resource::Memory, None) => return Err(Obstacle::Unmeasured),
            (Resource::Memory, Some(peak)) => {
                (peak + peak / 4 + MEMORY_MARGIN) as f64 / former as f64
            }
        };
        if share.max(SMALLEST[resource] as f64 / former as f64) > LARGEST_SHARE {
            return Err(Obstacle::InUse);
        } else if !has_room
            && targets
                .iter()
                .any(|target| self.stored(&target.key).is_none())
        {
            return Err(Obstacle::TooMany);
        }

        let mut outcome = Ok(());
        for target in targets {
            if target.request.restarts {
                outcome = Err(Obstacle::Restarts(&target.request.container));
            } else if self.goal == Goal::Shrink || is_small {
                let amount = (target.former as f64 * share.max(floor)).ceil() as u64;
                let amount = match resource {
                    Resource::Cpu => amount,
                    Resource::Memory => amount.next_multiple_of(MEBIBYTE),
                };
                target.amount = amount.max(SMALLEST[resource]).min(target.former);
            }
        }
        outcome
    }

    /// The least share of its request that a pod is to be left with, unless it must keep all of it.
    fn floor(&self, pod: &Pod, resource: Resource) -> Result<f64, Obstacle<'a>> {
        let hpa = self
            .listing
            .hpas
            .iter()
            .find(|(scaled_by, _)| *scaled_by == resource);
        let obstacle = (pod.has_pod_requests.then_some(Obstacle::PodRequests))
            .or(pod.is_guaranteed.then_some(Obstacle::Guaranteed))
            .or(pod.has_vpa.then_some(Obstacle::Vpa))
            .or(hpa.map(|(_, name)| Obstacle::Hpa(name)))
            .or((resource == Resource::Memory && self.has_data_at_risk)
                .then_some(Obstacle::DataAtRisk));
        obstacle.map_or_else(|| self.sizes.floor(resource), Err)
    }

    /// The entry that a request needs, if it needs one.
    fn entry(&self, target: &Target) -> Option<Entry> {
        let Target {
            request, former, ..
        } = *target;
        let mut lowered = vec![request.amount, target.amount];
        lowered.retain(|amount| *amount < former);
        lowered.dedup();

        let is_growing = self.awaits_kubelet && request.in_force < request.amount;
        let stored = self.stored(&target.key).filter(|entry| {
            entry.covers(request.amount, former) && entry.covers(target.amount, former)
        });
        match stored {
            Some(stored) if is_growing || !lowered.is_empty() => Some(stored.clone()),
            _ => (!lowered.is_empty()).then_some(Entry { former, lowered }),
        }
    }

    /// The write that brings a pod's requests to their targets, unless the record has yet to be written.
    fn resize(
        &self,
        index: usize,
        resource: Resource,
        targets: &[Target<'a>],
    ) -> Option<Resize<'a>> {
        let changed = targets
            .iter()
            .filter(|target| target.amount != target.request.amount);
        let is_recorded = changed.clone().all(|target| {
            let stored = self.stored(&target.key);
            stored.is_some_and(|entry| entry.covers(target.amount, target.former))
        });
        let changes = Vec::from_iter(changed.map(|target| (target.request, target.amount)));
        let lowers = changes
            .iter()
            .any(|(request, amount)| *amount < request.amount);

        (is_recorded && !changes.is_empty()).then(|| Resize {
            pod: &self.listing.pods[index],
            changes,
            step: Step::ResizePod {
                pod: index,
                resource,
                lowers,
            },
        })
    }
}

impl Sizing<'_> {
    /// Adds what one pod gives back. The scheduler counts the larger of what is asked for and what is in force.
    fn count(&mut self, pod: &Pod, resource: Resource, targets: &[Target]) {
        let of_pod = |amount: fn(&Target) -> u64| {
            let total: u64 = targets.iter().map(amount).sum();
            total.max(pod.init_requests[resource])
        };
        let former = of_pod(|target| target.former);
        let held = of_pod(|target| target.request.amount.max(target.request.in_force));
        self.given_back[resource] += former.saturating_sub(held);
        self.planned[resource] += former.saturating_sub(of_pod(|target| target.amount));
    }
}

fn is_in_force(pod: &Pod, resource: Resource) -> bool {
    pod.requests_for(resource)
        .all(|request| request.amount == request.in_force)
}
