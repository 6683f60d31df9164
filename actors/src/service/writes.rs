//! What each chore writes, and what is noted when it ends.

use super::{
    ServiceActor,
    chores::Chore,
    conditions::{self, READY},
    observe::{Drift, Sight},
    status,
};
use crate::{
    cluster::{Error, Pause, Scale},
    informer::{Es, Owner, Slice},
    metrics::METRICS,
    target::ScaledObject,
};
use elasti_core::{Phase, Reason, Step};
use elasti_crds::{ElastiServiceStatus, names};
use futures_util::{FutureExt, future::LocalBoxFuture};
use std::{rc::Rc, time::Duration};
use tokio::time::Instant;

/// An object as a chore left it.
pub(super) enum Written {
    Own { before: Rc<Es>, after: Box<Es> },
    Slice { slice: Rc<Slice>, deleted: bool },
    Scale { before: Option<i32>, after: Scale },
    Pause(ScaledObject),
    Unseen,
}

type Write = LocalBoxFuture<'static, Result<Written, Error>>;

impl ServiceActor {
    pub(super) fn write(
        &self,
        chore: Chore,
        sight: &Sight,
        status: Option<ElastiServiceStatus>,
    ) -> Write {
        let (shared, key, before) = (self.shared.clone(), self.key.clone(), sight.es.clone());
        let write = match chore {
            Chore::Step(Step::AddFinalizer | Step::RemoveFinalizer) | Chore::Status => {
                let status = status.filter(|_| chore == Chore::Status);
                let write = async move {
                    let after = match status {
                        Some(status) => {
                            shared
                                .cluster
                                .write_status(&key, &before.uid, status)
                                .await?
                        }
                        None => shared.cluster.toggle_finalizer(&key, &before).await?,
                    };
                    // The last finalizer of a deleted object takes the object with it.
                    Ok(if after.version > before.version {
                        Written::Own {
                            before,
                            after: after.into(),
                        }
                    } else {
                        Written::Unseen
                    })
                };
                Some(write.boxed_local())
            }
            Chore::Step(Step::Publish) => sight.drift().and_then(|drift| self.write_slice(drift)),
            Chore::Step(Step::Withdraw) => sight
                .ours
                .first()
                .and_then(|slice| self.write_slice(Drift::Delete(slice))),
            Chore::DeleteKubeElastiSlice => {
                let theirs = sight
                    .slices
                    .iter()
                    .find(|slice| slice.owner == Owner::KubeElasti);
                theirs.and_then(|slice| self.write_slice(Drift::Delete(slice)))
            }
            Chore::Step(Step::PauseKeda) => self.write_pause(Pause::On),
            Chore::Step(Step::PinKeda) | Chore::MarkPause => self.write_pause(Pause::AtZero),
            Chore::Step(Step::ResumeKeda) => self.write_pause(Pause::Off),
            Chore::Step(Step::ScaleToZero) => self.write_scale(Some(0), false),
            Chore::Resize(replicas) => self.write_scale(Some(replicas), false),
            Chore::Step(Step::ScaleUp(replicas)) => self.write_scale(Some(replicas), true),
            Chore::ReadScale => self.write_scale(None, false),
            Chore::PutPrivateService => self.write_private(sight, true),
            Chore::DeletePrivateService => self.write_private(sight, false),
        };
        write.unwrap_or_else(|| std::future::ready(Err(Error::Missing)).boxed_local())
    }

    fn write_slice(&self, drift: Drift) -> Option<Write> {
        let (shared, key, uid) = (self.shared.clone(), self.key.clone(), self.uid.clone());
        Some(match drift {
            Drift::Put(wanted) => {
                let (wanted, service) =
                    (wanted.clone(), self.view.as_ref()?.managed.service.clone());
                let write = async move {
                    let namespace = shared.config.resolver_service.namespace();
                    let slice = shared
                        .cluster
                        .put_slice((&key, &uid), &service, namespace, wanted)
                        .await?;
                    Ok(Written::Slice {
                        slice: Rc::new(slice),
                        deleted: false,
                    })
                };
                write.boxed_local()
            }
            Drift::Delete(slice) => {
                let slice = slice.clone();
                async move {
                    shared
                        .cluster
                        .delete_slice(&key, &slice.name)
                        .await
                        .map(|()| Written::Slice {
                            slice,
                            deleted: true,
                        })
                }
                .boxed_local()
            }
        })
    }

    fn write_pause(&self, pause: Pause) -> Option<Write> {
        let (view, cluster) = (self.view.as_ref()?, self.shared.cluster.clone());
        let (key, version) = (
            self.key.sibling(view.managed.scaled_object.as_ref()?),
            view.scaled_object()?.version,
        );
        Some(
            async move {
                cluster
                    .pause(&key, version, pause)
                    .await
                    .map(Written::Pause)
            }
            .boxed_local(),
        )
    }

    /// With no count, it only reads.
    fn write_scale(&self, replicas: Option<i32>, wake: bool) -> Option<Write> {
        let (view, cluster) = (self.view.as_ref()?, self.shared.cluster.clone());
        let (kind, key) = (
            view.kind.resource.get()?.clone(),
            self.key.sibling(&view.managed.scale_target_ref.name),
        );
        let change = view.scale().zip(replicas);
        let write = async move {
            let after = match change {
                None => cluster.read_scale(&kind, &key).await?,
                Some((seen, replicas)) if !wake => {
                    cluster.scale(&kind, &key, seen, replicas).await?
                }
                Some((seen, replicas)) => cluster.raise(&kind, &key, seen, replicas).await?,
            };
            if change.is_some_and(|(seen, _)| seen.replicas == after.replicas) {
                return Err(Error::Altered);
            }
            Ok(Written::Scale {
                before: change.map(|(seen, _)| seen.replicas),
                after,
            })
        };
        Some(write.boxed_local())
    }

    fn write_private(&self, sight: &Sight, keep: bool) -> Option<Write> {
        let (view, cluster, key, uid) = (
            self.view.as_ref()?,
            self.shared.cluster.clone(),
            self.key.clone(),
            self.uid.clone(),
        );
        let (name, public) = (
            names::private_service(&view.managed.service),
            sight.service.clone().filter(|_| keep),
        );
        let existing = view.private.get();
        let write = async move {
            match (public, existing) {
                (Some(_), Some(other)) if other.owner.is_none() => Err(Error::Other(format!(
                    "Service {name} is someone else's; rename it"
                ))),
                (Some(public), existing) => {
                    cluster
                        .put_private_service(
                            (&key, &uid),
                            &name,
                            &public,
                            existing.map(|it| it.version),
                        )
                        .await
                }
                (None, _) => cluster.delete_private_service(&key, &name).await,
            }
        };
        Some(
            write
                .map(|outcome| outcome.map(|()| Written::Unseen))
                .boxed_local(),
        )
    }

    pub(super) fn absorb(&mut self, chore: Chore, written: Written, reason: Reason) {
        match (written, &mut self.view) {
            (Written::Own { before, after }, _) => {
                let ready = |es: &Es| {
                    es.status
                        .conditions
                        .iter()
                        .find(|it| it.type_ == READY)
                        .cloned()
                };
                let fresh = ready(&after)
                    .filter(|now| ready(&before).is_none_or(|then| then.reason != now.reason));
                if let Some(problem) = fresh
                    .filter(|ready| ready.status == "False" && ready.reason != conditions::STARTING)
                {
                    self.shared.events.warning(
                        &self.key,
                        &self.uid,
                        &problem.reason,
                        &problem.message,
                    );
                }
                (self.written, self.recorded) = (Some(after.into()), Some(Instant::now()));
            }
            (Written::Slice { slice, deleted }, Some(view)) => view.wrote_slice(slice, deleted),
            (Written::Pause(object), Some(view)) => view.written_pause = Some(Rc::new(object)),
            (Written::Scale { before, after }, Some(view)) => {
                view.known_scale = Some(after);
                let Some(before) = before else { return };
                let why = match chore {
                    Chore::Resize(_) => "Latency",
                    _ if before > 0 && after.replicas > 0 => "BelowMinimum",
                    _ => conditions::cause(reason).0,
                };
                let target = &view.managed.scale_target_ref;
                let note = format!(
                    "scaled {} {} from {before} to {} ({why})",
                    target.kind, target.name, after.replicas
                );
                self.shared
                    .events
                    .normal(&self.key, &self.uid, "SuccessToScale", &note);
                if after.replicas == 0 {
                    METRICS.sleeps.inc();
                } else if before == 0 {
                    (self.raised, self.timing) =
                        (Some(status::now()), Some((Instant::now(), None)));
                    let cause = match reason {
                        Reason::Request => "request",
                        Reason::Busy => "trigger",
                        _ => "other",
                    };
                    METRICS.wakes.with_label_values(&[cause]).inc();
                }
            }
            _ => {}
        }
    }

    /// Times the wake in progress, and notes what sleep is saving.
    pub(super) fn measure(&mut self, sight: &Sight) {
        let asleep = self
            .view
            .as_ref()
            .filter(|_| self.state.phase == Some(Phase::Asleep))
            .and_then(|view| view.workload.get());
        self.series.saving(
            asleep.map(|workload| (workload.requests, sight.settings.policy.min_replicas.into())),
        );
        let Some((began, addressed)) = &mut self.timing else {
            return;
        };
        if sight.own_endpoints().any(|endpoint| !endpoint.terminating) {
            addressed.get_or_insert_with(Instant::now);
        }
        let timing = (*began, *addressed);
        if let (Some(Phase::Awake), (began, Some(addressed))) = (self.state.phase, timing) {
            METRICS.wake_seconds.observe(began.elapsed().as_secs_f64());
            METRICS
                .wake_stages
                .with_label_values(&["start"])
                .observe((addressed - began).as_secs_f64());
            METRICS
                .wake_stages
                .with_label_values(&["ready"])
                .observe(addressed.elapsed().as_secs_f64());
        }
        self.timing
            .take_if(|_| self.state.phase != Some(Phase::Waking));
    }

    pub(super) fn count(&self, chore: Chore, took: Duration, outcome: &Result<Written, Error>) {
        self.series.wrote(took, outcome.is_ok());
        match chore {
            Chore::Step(Step::AddFinalizer | Step::RemoveFinalizer) => {
                self.series.finalized(outcome.is_ok())
            }
            Chore::Step(Step::ScaleUp(_)) => {
                self.series.scaled_up(outcome.is_ok());
                METRICS
                    .wake_stages
                    .with_label_values(&["scale"])
                    .observe(took.as_secs_f64());
            }
            Chore::Status => self.series.recorded(outcome.is_ok()),
            _ => {}
        }
    }

    pub(super) fn complain(&self, chore: Chore, error: &Error) {
        let note = format!("cannot {}: {error}", conditions::task(chore));
        match chore {
            Chore::Step(Step::ScaleUp(_) | Step::ScaleToZero) | Chore::Resize(_) => self
                .shared
                .events
                .warning(&self.key, &self.uid, "FailedToScale", &note),
            _ => tracing::warn!(elastiservice = %self.key, "{note}"),
        }
    }
}
