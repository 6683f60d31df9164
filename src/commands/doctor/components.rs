//! Whether the operators, the resolvers and the agents run where they should, and hear each other.

use super::{
    finding::{Finding, Topic, some_of},
    pods::{OwnPod, Pods},
};
use crate::commands::session::call;
use elasti_crds::checkup::{Checkup, Trial};
use k8s_openapi::api::core::v1::Node;
use kube::{Api, Client, ResourceExt, api::ListParams};
use std::collections::BTreeSet;

/// What Docker and containerd say when the agent cannot have the node's later mounts passed on to it.
const PRIVATE_MOUNT: &str = "not a shared or slave mount";

pub(super) struct Facts<'a> {
    pub(super) namespace: &'a str,
    pub(super) pods: &'a Pods,
    pub(super) nodes: &'a [String],
    pub(super) checkup: Option<&'a Checkup>,
    pub(super) has_agent: bool,
    pub(super) resolver_is_on_every_node: bool,
}

/// There are none for a user who may not list them.
pub(super) async fn linux_nodes(client: &Client) -> Vec<String> {
    let linux = ListParams::default().labels("kubernetes.io/os=linux");
    let api = Api::<Node>::all(client.clone());
    let nodes = call("list nodes", api.list_metadata(&linux)).await;
    nodes.iter().flatten().map(ResourceExt::name_any).collect()
}

pub(super) fn check(facts: &Facts) -> impl Iterator<Item = Finding> {
    [operators(facts), resolvers(facts), agents(facts)]
        .into_iter()
        .flatten()
}

fn operators(facts: &Facts) -> Vec<Finding> {
    let (topic, pods) = (Topic::Operator, &facts.pods.operators);
    let if_none =
        "so nothing sleeps or wakes; after `elasti release`, scale its Deployment up again";
    let mut faults = Vec::from_iter(readiness(topic, pods, facts.namespace, if_none));
    faults.extend(redundancy(topic, pods, facts, "elastiController"));
    topic.or_ok(faults, format_args!("{} ready", pods.len()))
}

fn resolvers(facts: &Facts) -> Vec<Finding> {
    let (topic, pods) = (Topic::Resolvers, &facts.pods.resolvers);
    let if_none = "so every workload is kept awake; check elastiResolver.replicas, and the namespace's Events";
    let mut faults = Vec::from_iter(readiness(topic, pods, facts.namespace, if_none));
    if !facts.resolver_is_on_every_node {
        faults.extend(redundancy(topic, pods, facts, "elastiResolver"));
    } else if let Some(nodes) = nodes_without(pods, facts) {
        faults.push(topic.warning(format_args!(
            "none is ready on the nodes {nodes}, so a pod there keeps a Service with a Local traffic policy awake; \
             check the Helm values elastiResolver.nodeSelector and .tolerations"
        )));
    }

    let Some(checkup) = facts.checkup else {
        return topic.or_ok(faults, format_args!("{} ready", pods.len()));
    };
    let (heard, ready) = (checkup.resolvers_heard, checkup.resolvers.len());
    let unheard = (heard < ready).then(|| {
        topic.problem(format_args!(
            "the operator reads the state of only {heard} of {ready}; \
             if that lasts, see why in the leader's log"
        ))
    });
    faults.extend(unreachable(topic, &checkup.resolvers).or(unheard));
    topic.or_ok(
        faults,
        format_args!("{} ready, and the operator hears them", pods.len()),
    )
}

fn agents(facts: &Facts) -> Vec<Finding> {
    let (topic, pods) = (Topic::Agents, &facts.pods.agents);
    if !facts.has_agent {
        let message = "off; the connections trigger needs the Helm value agent.enabled";
        return vec![topic.ok(message)];
    }
    let if_none = format!(
        "so no connections trigger is ever idle; if Pod Security refuses them, run \
         `kubectl label namespace {} pod-security.kubernetes.io/enforce=privileged --overwrite`, \
         and otherwise check the Helm value agent.nodeSelector",
        facts.namespace
    );
    let mut faults = Vec::from_iter(readiness(topic, pods, facts.namespace, &if_none));
    if let Some(nodes) = nodes_without(pods, facts).filter(|_| faults.is_empty()) {
        faults.push(topic.warning(format_args!(
            "none is on the nodes {nodes}, so a pod there keeps its workload awake; \
             check the Helm values agent.nodeSelector and .tolerations"
        )));
    }
    faults.extend(
        facts
            .checkup
            .and_then(|checkup| unreachable(topic, &checkup.agents)),
    );
    topic.or_ok(faults, format_args!("{} ready", pods.len()))
}

/// `if_none` gives the harm and the fix, for when there is no pod at all.
fn readiness(topic: Topic, pods: &[OwnPod], namespace: &str, if_none: &str) -> Option<Finding> {
    if pods.is_empty() {
        return Some(topic.problem(format_args!("there is no pod, {if_none}")));
    }
    let mut unready = pods.iter();
    let (name, why) = unready.find_map(|pod| Some((&pod.name, pod.why_unready.as_ref()?)))?;
    let ready = pods.iter().filter(|pod| pod.is_ready()).count();
    let fix = match why.contains(PRIVATE_MOUNT) {
        true => "its node keeps /run to itself, as Docker Desktop and k3d may: \
                 run `mount --make-rshared /run` on the node"
            .into(),
        false => format!("see `kubectl describe pod {name} -n {namespace}`"),
    };
    let message = format!(
        "{ready} of {} ready; pod {name} is not: {why}; {fix}",
        pods.len()
    );
    Some(match ready {
        0 => topic.problem(message),
        _ => topic.warning(message),
    })
}

/// In a cluster of several nodes, the loss of one should not take them all.
fn redundancy(topic: Topic, pods: &[OwnPod], facts: &Facts, values: &str) -> Option<Finding> {
    let nodes = nodes_with(pods);
    let node = nodes.first().filter(|_| nodes.len() == 1)?;
    (facts.nodes.len() > 1).then(|| {
        topic.warning(format_args!(
            "only node {node} has one, so no sleeper can be woken if that fails; \
             keep the Helm value {values}.replicas at 2 or more, and restart the Deployment to spread them"
        ))
    })
}

fn nodes_with(pods: &[OwnPod]) -> BTreeSet<&String> {
    let ready = pods.iter().filter(|pod| pod.is_ready());
    ready.filter_map(|pod| pod.node.as_ref()).collect()
}

fn nodes_without(pods: &[OwnPod], facts: &Facts) -> Option<String> {
    let covered = nodes_with(pods);
    let nodes = facts.nodes.iter().filter(|node| !covered.contains(node));
    Some(some_of(nodes)).filter(|names| !names.is_empty())
}

fn unreachable(topic: Topic, trials: &[Trial]) -> Option<Finding> {
    let failed = || trials.iter().filter(|trial| trial.failure.is_some());
    let cause = failed().next()?.failure.as_ref()?;
    Some(topic.problem(format_args!(
        "the operator cannot connect to {}: {cause}; \
         let NetworkPolicies and the nodes' firewalls pass its calls to their admin port",
        some_of(failed().map(|trial| &trial.name))
    )))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::commands::doctor::finding::Level;

    fn on(nodes: &[&str]) -> Vec<OwnPod> {
        let pod = |node: &&str| OwnPod {
            name: format!("pod-{node}"),
            node: Some(node.to_string()),
            ..OwnPod::default()
        };
        nodes.iter().map(pod).collect()
    }

    /// The faults of an installation on two nodes that is healthy until it is changed.
    fn faults(change: impl FnOnce(&mut Pods, &mut Checkup)) -> Vec<Finding> {
        let mut pods = Pods {
            operators: on(&["a", "b"]),
            resolvers: on(&["a", "b"]),
            agents: on(&["a", "b"]),
        };
        let mut checkup = Checkup {
            resolvers: vec![Trial::default(); 2],
            resolvers_heard: 2,
            ..Checkup::default()
        };
        change(&mut pods, &mut checkup);
        let facts = Facts {
            namespace: "home",
            pods: &pods,
            nodes: &["a".into(), "b".into()],
            checkup: Some(&checkup),
            has_agent: true,
            resolver_is_on_every_node: false,
        };
        check(&facts)
            .filter(|finding| finding.level != Level::Ok)
            .collect()
    }

    #[track_caller]
    fn assert_only(found: Vec<Finding>, topic: Topic, level: Level, words: &str) {
        let is_it = |finding: &Finding| {
            (finding.topic, finding.level) == (topic, level) && finding.message.contains(words)
        };
        assert!(found.len() == 1 && is_it(&found[0]), "{found:#?}");
    }

    #[test]
    fn a_healthy_installation_has_no_fault() {
        assert!(faults(|_, _| ()).is_empty());
    }

    #[test]
    fn missing_or_unready_pods_are_named_with_their_fix() {
        let found = faults(|pods, _| pods.operators.clear());
        assert_only(
            found,
            Topic::Operator,
            Level::Problem,
            "scale its Deployment",
        );
        let found = faults(|pods, _| pods.agents.clear());
        assert_only(
            found,
            Topic::Agents,
            Level::Problem,
            "namespace home pod-security",
        );
        let found = faults(|pods, _| pods.agents[1].why_unready = Some("no\nimage".into()));
        assert_only(
            found,
            Topic::Agents,
            Level::Warning,
            "pod-b is not: no image",
        );
    }

    #[test]
    fn an_agent_that_cannot_follow_the_nodes_mounts_is_given_the_command() {
        let refusal =
            r#"path "/var/run/netns" is mounted on "/run" but it is not a shared or slave mount"#;
        let found = faults(|pods, _| pods.agents[0].why_unready = Some(refusal.into()));
        assert_only(found, Topic::Agents, Level::Warning, "--make-rshared /run");
    }

    #[test]
    fn a_node_that_has_too_little_or_too_much_is_named() {
        let found = faults(|pods, _| pods.agents = on(&["a"]));
        assert_only(found, Topic::Agents, Level::Warning, "on the nodes b,");
        let found = faults(|pods, _| pods.resolvers = on(&["b", "b"]));
        assert_only(found, Topic::Resolvers, Level::Warning, "only node b");
    }

    #[test]
    fn a_resolver_that_the_operator_cannot_hear_is_a_problem() {
        let found = faults(|_, checkup| checkup.resolvers_heard = 1);
        assert_only(found, Topic::Resolvers, Level::Problem, "1 of 2");
        let found = faults(|_, checkup| checkup.resolvers[0].failure = Some("timed out".into()));
        assert_only(
            found,
            Topic::Resolvers,
            Level::Problem,
            "timed out; let NetworkPolicies",
        );
    }
}
