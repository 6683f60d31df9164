//! Tells Kubernetes how many connections run through each resolver. When it has a choice, as in a
//! rollout, it then removes the resolver with the fewest first.

use super::published::ServiceReport;
use crate::cluster::{ApiClient, pods};
use elasti_watch::{Feed, Key, PodRef, task::Task};
use std::{collections::HashMap, rc::Rc, time::Duration};
use tokio::time::sleep;

const INTERVAL: Duration = Duration::from_secs(10);

/// Starts the task. The resolvers are in the namespace of their `service`.
pub(crate) fn start(reports: Rc<Feed<ServiceReport>>, client: ApiClient, service: Key) -> Task {
    Task::supervised("deletion costs", move |_| {
        run(reports.clone(), client.clone(), service.clone())
    })
}

async fn run(reports: Rc<Feed<ServiceReport>>, client: ApiClient, service: Key) {
    let mut written = HashMap::<Rc<PodRef>, u32>::new();
    loop {
        sleep(INTERVAL).await;
        let mut costs = HashMap::<Rc<PodRef>, u32>::new();
        for (_, report) in reports.all() {
            let cost = costs.entry(report.resolver.clone()).or_default();
            *cost = cost.saturating_add(report.callers.open);
        }

        written.retain(|pod, _| costs.contains_key(pod));
        for (pod, cost) in costs {
            if written.get(&pod).copied().unwrap_or(0) == cost {
                continue;
            }
            match pods::set_deletion_cost(&client, &service.sibling(&pod.name), cost).await {
                Ok(()) => drop(written.insert(pod, cost)),
                Err(error) => tracing::debug!(%error, "cannot set a resolver's deletion cost"),
            }
        }
    }
}
