//! The ways in which nothing is known of a pod's callers or its work, each with its cause and its fix.

use elasti_core::connections::{Callers, Gap, Unwatched};
use elasti_core::triggers::{MEASURING, Reading};
use elasti_watch::text::brief;
use std::time::Duration;

/// An agent that has not heard of a pod after this long will not by waiting.
const LONGEST_UNSELECTED: Duration = Duration::from_mins(1);

pub(super) fn agent_disabled() -> Reading {
    Reading::unknown(
        "NoAgent",
        "this installation runs no node agent; set the Helm value agent.enabled to true, \
         or use the traffic trigger",
    )
}

/// What to do about a pod that the agent cannot see into.
fn way_out(callers: Callers) -> &'static str {
    match callers {
        Callers::All => "use a metrics-api or prometheus trigger",
        Callers::PortForwards => "set spec.sleep.ignoreWork",
    }
}

pub(super) fn pods_unknown(failure: &str) -> Reading {
    Reading::unknown(
        "PodsUnknown",
        format!("its pods cannot be found: {failure}"),
    )
}

pub(super) fn no_listener(pod: &str, callers: Callers) -> Reading {
    let fix = way_out(callers);
    let message = format!(
        "pod {pod} is ready, but its node sees nothing listen in it; under gVisor or Kata, {fix}"
    );
    Reading::unknown("SocketsHidden", message)
}

pub(super) fn no_cgroup(pod: &str, node: &str) -> Reading {
    let message = format!(
        "the agent on node {node} finds no cgroup of pod {pod}, and so cannot tell whether that is working; \
         check that the agent is up to date and that the kubelet has cgroupsPerQOS, or set spec.sleep.ignoreWork"
    );
    Reading::unknown("CgroupHidden", message)
}

pub(super) fn too_many_pods(limit: usize) -> Reading {
    let message = format!("it has more than {limit} pods; use a prometheus trigger");
    Reading::unknown("TooManyPods", message)
}

pub(super) fn too_slow(deadline: Duration) -> Reading {
    let message =
        format!("the agents did not answer for all its pods in {deadline:?}; check their logs");
    Reading::unknown("AgentUnreachable", message)
}

pub(super) fn unwatched(
    cause: &Unwatched,
    pod: &str,
    node: &str,
    unselected_for: Option<Duration>,
    callers: Callers,
) -> Reading {
    let fix = way_out(callers);
    let (reason, message) = match cause {
        Unwatched::NotSelected if unselected_for < Some(LONGEST_UNSELECTED) => (
            MEASURING,
            format!("the agent on node {node} has not heard of pod {pod} yet"),
        ),
        Unwatched::NotSelected => (
            "AgentFailed",
            format!("the agent on node {node} does not know of pod {pod}; check its log"),
        ),
        Unwatched::HostNetwork => (
            "HostNetwork",
            format!(
                "pod {pod} uses the host's network, so its connections cannot be told apart; {fix}"
            ),
        ),
        Unwatched::NoNamespace => (
            "SocketsHidden",
            format!(
                "no network namespace on node {node} has the address of pod {pod}; \
                 under gVisor, {fix}, and otherwise check the Helm value agent.netnsPath"
            ),
        ),
        Unwatched::SeveralNamespaces => (
            "SocketsHidden",
            format!(
                "several network namespaces on node {node} have the address of pod {pod}; \
                 replace the pod"
            ),
        ),
        Unwatched::Failed(error) => (
            "AgentFailed",
            format!(
                "the agent on node {node} cannot watch pod {pod}: {}; \
                 it needs CAP_SYS_ADMIN, and Linux 5.4 with CONFIG_INET_DIAG; under SELinux, set \
                 the Helm value agent.podSecurityContext.seLinuxOptions.type=spc_t",
                brief(error)
            ),
        ),
    };
    Reading::unknown(reason, message)
}

pub(super) fn after_gap(gap: Gap, pod: &str, node: &str) -> Reading {
    match gap {
        Gap::NotWatching => Reading::unknown(
            MEASURING,
            format!("the agent on node {node} has only just begun to watch pod {pod}"),
        ),
        Gap::MessagesLost => Reading::unknown(
            "MessagesLost",
            format!(
                "the kernel of node {node} dropped the news of some connections to pod {pod}; \
                 if this lasts, give the agent more CPU"
            ),
        ),
        Gap::Overloaded => Reading::unknown(
            "TooManyConnections",
            format!(
                "pod {pod} has or closes more connections than the agent on node {node} follows; \
                 if this lasts, use a prometheus trigger"
            ),
        ),
    }
}
