//! What is left to save: namespaces that are not enrolled, and groups and ElastiServices that seldom sleep.

use super::{
    figures::{amount, percent},
    fixes,
};
use crate::commands::{
    columns,
    error::Error,
    history::Query,
    namespaces,
    prices::{Prices, rounded},
    session::{Session, call},
    subject::members_of,
    summary::Summary,
};
use elasti_crds::{ElastiGroup, ElastiService, FROM_LABEL, savings::Resources};
use elasti_watch::Requests;
use k8s_openapi::{
    api::core::v1::{Namespace, Pod},
    jiff::Timestamp,
};
use kube::{ResourceExt, api::ListParams};
use serde::Serialize;
use serde_json::json;
use std::collections::{BTreeMap, BTreeSet};

/// What is asleep for less than this share of the time seldom sleeps.
const SELDOM: f64 = 0.25;
const SECONDS_IN_30_DAYS: f64 = 30.0 * 86_400.0;
const PODS_PER_CALL: u32 = 500;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Leftover {
    pub(super) namespace: String,
    /// The group or the ElastiService, unless it is the whole namespace.
    pub(super) name: Option<String>,
    /// From 0 to 1, within the report's period.
    pub(super) asleep_share: Option<f64>,
    /// What it requests while it is awake.
    pub(super) reserves: Resources,
    /// What that costs in 30 days, if any price is given.
    pub(super) monthly_cost: Option<f64>,
    pub(super) cause: String,
    /// A command or an edit.
    pub(super) fix: String,
}

impl Leftover {
    /// Such as `pr-12` or `pr-12 group/default`.
    pub(super) fn title(&self) -> String {
        match &self.name {
            Some(name) => format!("{} {name}", self.namespace),
            None => self.namespace.clone(),
        }
    }

    /// Such as `reserves 500m,1024Mi, which costs 18.00 in 30 days, and was asleep 4% of the time`.
    pub(super) fn size(&self) -> String {
        let mut words = format!(
            "reserves {}",
            columns::requests(self.reserves).unwrap_or("nothing".into())
        );
        words.extend(
            self.monthly_cost
                .map(|cost| format!(", which costs {} in 30 days", amount(cost, cost))),
        );
        words.extend(
            self.asleep_share
                .map(|share| format!(", and was asleep {} of the time", percent(Some(share)))),
        );
        words
    }
}

/// What the leftovers are found in.
pub(super) struct Survey<'a> {
    pub(super) session: &'a Session,
    pub(super) query: &'a Query<'a>,
    pub(super) services: &'a [ElastiService],
    pub(super) groups: &'a [ElastiGroup],
    pub(super) namespaces: &'a [Namespace],
    pub(super) prices: Prices,
}

impl Survey<'_> {
    /// The namespaces that have pods, and no group or ElastiService.
    pub(super) async fn not_enrolled(&self) -> Vec<Leftover> {
        let mut reserved = match self.reserved_by_pods().await {
            Ok(reserved) => reserved,
            Err(error) => {
                eprintln!("warning: the namespaces that are not enrolled are left out: {error}");
                return Vec::new();
            }
        };
        let groups = self.groups.iter().flat_map(ResourceExt::namespace);
        let enrolled = BTreeSet::from_iter(
            self.services
                .iter()
                .flat_map(ResourceExt::namespace)
                .chain(groups),
        );
        reserved.retain(|namespace, reserves| {
            // By convention these hold the cluster's own controllers, which no caller would wake.
            let never_sleeps = namespace.starts_with("kube-")
                || namespace.ends_with("-system")
                || namespace == self.query.elasti_namespace;
            !(never_sleeps || enrolled.contains(namespace) || reserves.is_zero())
        });

        let leftover = |(namespace, reserves): (String, Resources)| {
            let object = self
                .namespaces
                .iter()
                .find(|object| object.name_any() == namespace);
            Leftover {
                name: None,
                asleep_share: None,
                reserves,
                monthly_cost: self.monthly_cost(reserves),
                cause: object
                    .and_then(namespaces::bad_label)
                    .unwrap_or("it has no group and no ElastiService".into()),
                fix: fixes::label(&namespace, "30m"),
                namespace,
            }
        };
        ranked(reserved.into_iter().map(leftover))
    }

    /// What each namespace's pods request, but for those that belong to a node, and so could not sleep.
    async fn reserved_by_pods(&self) -> Result<BTreeMap<String, Resources>, Error> {
        let api = self.session.api::<Pod>(self.query.all_namespaces);
        let mut params = ListParams::default()
            .fields("status.phase!=Succeeded,status.phase!=Failed")
            .limit(PODS_PER_CALL);
        let mut reserved = BTreeMap::<_, Resources>::new();
        loop {
            let page = call("list pods", api.list(&params)).await?;
            for pod in &page {
                let mut owners = pod.owner_references().iter();
                let is_placed = pod
                    .spec
                    .as_ref()
                    .is_some_and(|spec| spec.node_name.is_some());
                if is_placed
                    && !owners.any(|owner| ["DaemonSet", "Node"].contains(&owner.kind.as_str()))
                {
                    let sum = reserved
                        .entry(pod.namespace().unwrap_or_default())
                        .or_default();
                    *sum = sum.plus(Requests::of_pod(&json!({"spec": pod.spec})).into(), 1.0);
                }
            }
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(reserved);
            }
        }
    }

    pub(super) fn seldom_asleep(&self) -> Vec<Leftover> {
        let by_name = self
            .services
            .iter()
            .map(|service| ((service.namespace(), service.name_any()), service));
        let mut unclaimed = BTreeMap::from_iter(by_name);
        let mut leftovers = Vec::new();
        for group in self.groups {
            let (mut sleepers, mut summaries) = (Vec::new(), Vec::new());
            for member in members_of(group) {
                let service = member
                    .elasti_service
                    .clone()
                    .and_then(|name| unclaimed.remove(&(group.namespace(), name)));
                summaries.extend(service.map(|service| Summary::new(service, None)));
                sleepers.extend(service.filter(|_| member.left_out.is_none()));
            }
            let summary = Summary::of_group(group, &Vec::from_iter(&summaries));
            leftovers.extend(self.if_seldom_asleep(
                &summary,
                &sleepers,
                group.labels().contains_key(FROM_LABEL),
            ));
        }
        for service in unclaimed.into_values() {
            leftovers.extend(self.if_seldom_asleep(
                &Summary::new(service, None),
                &[service],
                false,
            ));
        }
        ranked(leftovers.into_iter())
    }

    fn if_seldom_asleep(
        &self,
        summary: &Summary,
        sleepers: &[&ElastiService],
        is_from_label: bool,
    ) -> Option<Leftover> {
        let shares = sleepers
            .iter()
            .filter_map(|service| self.asleep_share(service));
        let share = shares.reduce(f64::min);
        let has_no_chance = summary.phase.is_none() || !summary.ready;
        let share = share
            .or(has_no_chance.then_some(0.0))
            .filter(|share| *share < SELDOM)?;

        let given_back = summary
            .saving
            .filter(|_| summary.mode != elasti_crds::Mode::DryRun);
        let reserves = summary
            .reserved
            .unwrap_or_default()
            .plus(given_back.unwrap_or_default(), 1.0);
        let cooldown = sleepers
            .iter()
            .find_map(|service| service.spec.cooldown().ok())
            .unwrap_or_default();
        let advice = fixes::for_staying_awake(summary, cooldown, is_from_label);
        Some(Leftover {
            namespace: summary.namespace.clone(),
            name: Some(summary.reference()),
            asleep_share: Some(rounded(share)),
            reserves,
            monthly_cost: self.monthly_cost(reserves),
            cause: advice.cause,
            fix: advice.fix,
        })
    }

    /// The share of the period that it has been asleep. There is none until it has had two cooldowns in which to sleep.
    fn asleep_share(&self, service: &ElastiService) -> Option<f64> {
        let (status, now) = (service.status.as_ref()?, self.query.now);
        let since: Timestamp = status.managed_since.as_ref()?.0;
        let days = self.query.days.start().through(*self.query.days.end());
        let managed: i64 = days
            .clone()
            .map(|day| day.seconds_between(since, now))
            .sum();
        let asleep = status
            .savings
            .iter()
            .flat_map(|savings| days.clone().map(|day| savings.seconds_on(day, now)));
        let is_old_enough = now.duration_since(since).unsigned_abs()
            > 2 * service.spec.cooldown().unwrap_or_default();
        (is_old_enough && managed > 0)
            .then(|| asleep.fold(0.0, |sum, seconds| sum + seconds) / managed as f64)
    }

    fn monthly_cost(&self, reserves: Resources) -> Option<f64> {
        self.prices.hours(reserves.times(SECONDS_IN_30_DAYS)).cost
    }
}

/// The dearest first. Without prices, GPUs count before CPU, and that before memory.
fn ranked(leftovers: impl Iterator<Item = Leftover>) -> Vec<Leftover> {
    let size = |leftover: &Leftover| {
        let Resources {
            millicores,
            mebibytes,
            gpus,
        } = leftover.reserves;
        (
            (leftover.monthly_cost.unwrap_or(0.0) * 100.0) as i64,
            gpus,
            millicores,
            mebibytes,
        )
    };
    let mut leftovers = Vec::from_iter(leftovers);
    leftovers.sort_by_key(|leftover| std::cmp::Reverse(size(leftover)));
    leftovers
}
