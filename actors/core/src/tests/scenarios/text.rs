//! Writes decisions out as text, and has the changes that several scenarios make.

use crate::{
    AutoscalerMode, Decision, Plan, SliceWrite, Step, WantedPort,
    service::snapshot::{Endpoint, EndpointState, Resolver, ResolverReport, Retry},
    tests::fixture::{Case, RESOLVER, SECOND_RESOLVER},
};
use expect_test::expect_file;

/// The scenarios of one file, as text.
#[derive(Default)]
pub struct Plans(Vec<String>);

impl Plans {
    /// Makes a change to a case, and adds the decision that follows.
    pub fn add(&mut self, title: &str, mut case: Case, change: impl FnOnce(&mut Case)) {
        change(&mut case);
        let lines = match case.decide() {
            Decision::Run(plan) => describe(*plan, &case),
            other => vec![format!("decision: {other:?}")],
        };
        self.0.push(format!("# {title}\n{}\n", lines.join("\n")));
    }

    pub fn compare_with(self, file: &str) {
        let path = format!("{}/src/tests/plans/{file}", env!("CARGO_MANIFEST_DIR"));
        expect_file![path].assert_eq(&self.0.join("\n"));
    }
}

fn describe(mut plan: Plan, case: &Case) -> Vec<String> {
    let (conditions, polling) = (plan.conditions, plan.polling);
    let recorded = case.state.recorded();
    let phase = recorded
        .phase
        .map_or("none".into(), |phase| format!("{phase:?}"));
    let provisional = |is: bool| if is { " (provisional)" } else { "" };

    let mut lines = vec![format!(
        "phase:    {phase}{}",
        if recorded.outage {
            ", in an outage"
        } else {
            ""
        }
    )];
    let explanation = conditions.explanation;
    let suffix = provisional(conditions.explanation_is_provisional);
    lines.push(format!(
        "why:      {}{suffix}: {explanation}",
        explanation.reason.name()
    ));
    if let Some(problem) = conditions.problem {
        let suffix = provisional(conditions.problem_is_provisional);
        lines.push(format!("problem:  {}{suffix}: {problem}", problem.name()));
    }
    if plan.lasting_connections > 0 {
        lines.push(format!(
            "through:  {} connections",
            plan.lasting_connections
        ));
    }
    if !conditions.warnings.is_empty() {
        lines.push(format!("warnings: {:?}", conditions.warnings));
    }

    let mut polls = format!("polls:    triggers {:?}", polling.triggers);
    if polling.starting_pods {
        polls += &format!(", pods in lane {:?}", plan.pod_listing_lane());
    }
    if polling.autoscaler != AutoscalerMode::Off {
        polls += &format!(", latency {:?}", polling.autoscaler);
    }
    lines.push(polls);

    let steps = plan.steps.clone();
    plan.skip_status();
    for step in steps {
        let mut line = format!("step:     {step:?} in lane {:?}", plan.lane(step));
        if let (Step::Publish | Step::Withdraw, Some(write)) = (step, &plan.slice_write) {
            line += &describe_slice_write(write);
        }
        if step != Step::WriteStatus && !plan.runnable_steps().any(|runnable| runnable == step) {
            line += ", once the step before it has succeeded";
        }
        lines.push(line);
    }
    lines
}

fn describe_slice_write(write: &SliceWrite) -> String {
    let slice = match write {
        SliceWrite::Delete(name) => return format!(": delete {name}"),
        SliceWrite::Put(slice) => slice,
    };
    let endpoint = |endpoint: &Endpoint| {
        let pod = endpoint.pod.map_or("no targetRef", |pod| pod.name);
        match endpoint.state {
            EndpointState::Ready => format!("{} ({pod})", endpoint.address),
            state => format!("{} ({pod}, {state:?})", endpoint.address),
        }
    };
    let port = |port: &WantedPort| {
        let protocol = port.app_protocol.map(|name| format!(" [{name}]"));
        let (grant, protocol) = (port.grant, protocol.unwrap_or_default());
        format!("{}{protocol} on {}", grant.name, grant.resolver_port)
    };
    let endpoints: Vec<_> = slice.endpoints.iter().map(endpoint).collect();
    let ports: Vec<_> = slice.ports.iter().map(port).collect();
    format!(
        ": send {}/{} to {}{}",
        slice.service,
        ports.join(" and "),
        endpoints.join(", "),
        if slice.owned_by_elasti_service {
            ""
        } else {
            ", owned by the Service alone"
        }
    )
}

pub fn unchanged(_: &mut Case) {}

pub fn hold_a_caller(case: &mut Case) {
    case.snapshot.resolvers.callers.held = true;
}

pub fn fail(case: &mut Case, step: impl Into<Step>) {
    let retry = Retry {
        step: step.into(),
        error: Some("it is forbidden"),
    };
    case.snapshot.writes.retrying.push(retry);
}

pub fn report_reachable(case: &mut Case, reachable: Option<bool>) {
    let report = RESOLVER.report.map(|report| ResolverReport {
        reachable,
        ..report
    });
    case.snapshot.resolvers.pods = vec![
        RESOLVER,
        Resolver {
            report,
            ..SECOND_RESOLVER
        },
    ];
}
