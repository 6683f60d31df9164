//! Knows whether the admission policy has admitted a template.
//!
//! A validating policy leaves no mark on what it admits. So when the operator first finds a policy,
//! it lists the templates that were there before it, and records those in a Lease, where no tenant
//! can write. For as long as that same policy exists, any other template has passed through it.

use super::{
    objects::{Kind, Objects},
    policy::{ENFORCEMENT_LAG, Policy, PolicyReader},
    source::{self, Source},
};
use crate::cluster::{ApiClient, Error, ledger};
use elasti_watch::{
    ElastiService, Key,
    read::{Pruned, request_for},
    task::Task,
};
use kube::api::ListParams;
use serde::{Deserialize, Serialize};
use std::{collections::BTreeSet, rc::Rc, time::Duration};
use tokio::{
    sync::{Notify, watch},
    time::{sleep, timeout},
};

const LEASE: &str = "elasti-templates";
const ANNOTATION: &str = "elasti.truefoundry.com/unadmitted";
const CHECK_INTERVAL: Duration = Duration::from_secs(30);
const RETRY: Duration = Duration::from_secs(1);
/// Their digests fill half of what annotations may hold.
const MAX_UNADMITTED: usize = 3500;
const PAGE_SIZE: u32 = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Admittance {
    Admitted,
    NotAdmitted,
    NoPolicy,
    /// The policy is new, and its record is still being made.
    NotYetKnown,
}

/// The address of the task that keeps the record. The task ends when this is dropped.
pub(crate) struct Admission {
    policy: PolicyReader,
    record: watch::Receiver<Option<Rc<Record>>>,
    outdated: Rc<Notify>,
    _task: Task,
}

/// What was stored before one policy. It is kept as JSON.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Record {
    /// See [`Policy::id`].
    policy: String,
    /// The namespaces that were listed. Empty means all.
    namespaces: Vec<String>,
    /// The digests of the templates that the policy has not seen.
    digests: BTreeSet<String>,
    /// There were too many to list, so no object from before the policy is trusted.
    overflowed: bool,
}

#[derive(Clone)]
struct Keeper {
    policy: PolicyReader,
    lease: Key,
    namespaces: Vec<String>,
    record: watch::Sender<Option<Rc<Record>>>,
    outdated: Rc<Notify>,
}

impl Admission {
    /// `home` is the operator's namespace, and `namespaces` are those that it serves.
    pub(crate) fn start(client: ApiClient, name: &str, home: &str, namespaces: &[String]) -> Self {
        let (sender, record) = watch::channel(None);
        let name = name.into();
        let keeper = Keeper {
            policy: PolicyReader { client, name },
            lease: Key::new(home, LEASE),
            namespaces: namespaces.into(),
            record: sender,
            outdated: Rc::default(),
        };
        Self {
            policy: keeper.policy.clone(),
            record,
            outdated: keeper.outdated.clone(),
            _task: Task::supervised("template admission", move |_| keeper.clone().run()),
        }
    }

    /// The policy is read after `source` was. So if it is the one on record, it was there then too.
    pub(super) async fn judge(&self, source: &Source) -> Result<Admittance, Error> {
        let Some(policy) = self.policy.read().await? else {
            return Ok(Admittance::NoPolicy);
        };
        if policy.has_seen_all_of(source) {
            return Ok(Admittance::Admitted);
        }
        let record = self.record.borrow().clone();
        let Some(record) = record.filter(|record| record.policy == policy.id) else {
            self.outdated.notify_one();
            return Ok(Admittance::NotYetKnown);
        };
        match record.overflowed || record.digests.contains(&source.digest()) {
            true => Ok(Admittance::NotAdmitted),
            false => Ok(Admittance::Admitted),
        }
    }
}

impl Keeper {
    async fn run(self) {
        let mut has_failed = false;
        loop {
            let is_recorded = self.follow_policy().await.inspect_err(|error| {
                if !has_failed {
                    tracing::warn!(%error, "cannot record which templates the policy has not admitted");
                }
            });
            has_failed = is_recorded.is_err();
            sleep(RETRY).await;
            if is_recorded.unwrap_or(false) {
                let _ = timeout(CHECK_INTERVAL, self.outdated.notified()).await;
            }
        }
    }

    /// Makes sure that there is a record for the present policy, and returns whether there is one.
    async fn follow_policy(&self) -> Result<bool, Error> {
        let Some(policy) = self.policy.read().await? else {
            return Ok(false);
        };
        let is_current =
            |record: &Record| record.policy == policy.id && record.namespaces == self.namespaces;
        if self.record.borrow().as_deref().is_some_and(is_current) {
            return Ok(true);
        }

        let client = &self.policy.client;
        let stored = ledger::read_note(client, &self.lease, ANNOTATION).await?;
        let stored = stored.and_then(|text| serde_json::from_str(&text).ok());
        let record = match stored.filter(is_current) {
            Some(record) => record,
            None => {
                sleep(ENFORCEMENT_LAG).await;
                let record = self.list_unadmitted(&policy).await?;
                let text = serde_json::to_string(&record).expect("it has only text");
                ledger::write_note(client, &self.lease, ANNOTATION, &text).await?;
                record
            }
        };
        self.record.send_replace(Some(Rc::new(record)));
        Ok(true)
    }

    async fn list_unadmitted(&self, policy: &Policy) -> Result<Record, Error> {
        let mut record = Record {
            policy: policy.id.clone(),
            namespaces: self.namespaces.clone(),
            ..Record::default()
        };
        let whole_cluster = self.namespaces.is_empty().then_some("");
        for namespace in self
            .namespaces
            .iter()
            .map(|record| &**record)
            .chain(whole_cluster)
        {
            let mut params = ListParams::default().limit(PAGE_SIZE);
            loop {
                let mut older = Vec::new();
                let add = |object: Pruned| {
                    let mut source: Source = object.decode()?;
                    if source.spec.template.is_some() && !policy.has_seen_all_of(&source) {
                        let digest = source.digest();
                        source.spec.template = None;
                        older.push((source, digest));
                    }
                    Ok(())
                };
                let request = request_for(&ElastiService::resource(), namespace).list(&params);
                let client = &self.policy.client;
                params.continue_token = client.call_list(request, source::SHAPE, add).await?;

                for (source, digest) in older {
                    record.overflowed |= record.digests.len() == MAX_UNADMITTED;
                    if !record.overflowed && !self.is_running(&source, &digest).await? {
                        record.digests.insert(digest);
                    }
                }
                if params.continue_token.is_none() {
                    break;
                }
            }
        }
        Ok(record)
    }

    /// Whether an earlier policy admitted it, as before a reinstallation. Only someone who could
    /// edit both of its objects could feign that.
    async fn is_running(&self, source: &Source, digest: &str) -> Result<bool, Error> {
        let (owner, target) = (source.identity(), source.target());
        let names = [Some(&*target.name), source.service()];
        for (kind, name) in Kind::BOTH.into_iter().zip(names) {
            let Some(name) = name else {
                continue;
            };
            let stored = Objects::new(&self.policy.client, &owner, kind)
                .get(name)
                .await?;
            if !stored.is_some_and(|stored| stored.is_made_by(&owner) && stored.has_digest(digest))
            {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
