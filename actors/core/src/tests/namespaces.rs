//! Generated namespaces: whatever answered a caller before the label answers one during sleep.

use crate::{
    application::group::{
        Candidate, GroupFacts, Layout, Manager, Nature, PortFacts, ServiceFacts, plan,
    },
    seeded,
    service::data::{DataRisk, Storage},
};
use proptest::{
    collection::vec,
    prelude::*,
    sample::{select, subsequence},
};

const NAMES: [&str; 5] = ["a", "b", "c", "d", "e"];
/// Few enough for selectors to overlap.
const TEMPLATE_LABELS: [u64; 5] = [0, 1, 2, 3, 4];
const RUN_TIME_LABELS: [u64; 2] = [5, 6];

#[derive(Clone, Debug)]
struct Workload {
    facts: Candidate<'static>,
    run_time_labels: Vec<u64>,
}

#[derive(Clone, Debug)]
struct Service {
    facts: ServiceFacts<'static>,
    /// With no selector: the workload whose pods someone has written into its endpoints.
    written_for: usize,
}

#[derive(Clone, Debug)]
struct Namespace {
    workloads: Vec<Workload>,
    services: Vec<Service>,
}

fn rarely() -> impl Strategy<Value = bool> {
    prop::bool::weighted(0.06)
}

fn any_workload() -> impl Strategy<Value = Workload> {
    let natures = select(vec![
        Nature::Stateless,
        Nature::Stateless,
        Nature::Stateless,
        Nature::Stateful,
        Nature::Stateful,
        Nature::Other,
    ]);
    let flags = [rarely(), rarely(), rarely(), rarely(), rarely(), rarely()];
    let labels = (
        subsequence(&TEMPLATE_LABELS, 1..3),
        subsequence(&RUN_TIME_LABELS, 0..2),
    );
    (natures, flags, labels).prop_map(
        |(
            nature,
            [
                is_unselected,
                has_risk,
                is_stopped,
                is_owned,
                is_tunnel,
                is_excluded,
            ],
            (pod_labels, run_time_labels),
        )| Workload {
            facts: Candidate {
                nature,
                is_selected: !is_unselected,
                exclude: is_excluded.then_some(true),
                storage: if has_risk {
                    Storage::AtRisk(DataRisk::NoVolume)
                } else {
                    Storage::Safe
                },
                is_stopped,
                owner: is_owned.then_some("Operator x"),
                is_tunnel,
                pod_labels,
                ..Candidate::default()
            },
            run_time_labels,
        },
    )
}

fn any_service() -> impl Strategy<Value = Service> {
    let selector = prop_oneof![
        8 => subsequence([&TEMPLATE_LABELS[..], &RUN_TIME_LABELS].concat(), 1..3),
        1 => Just(Vec::new()),
    ];
    let port = |name| PortFacts {
        name,
        is_for_metrics: name == "metrics",
        ..PortFacts::default()
    };
    let ports = subsequence(["http", "grpc", "metrics"].map(port).to_vec(), 1..=3);
    (
        selector,
        ports,
        any::<[bool; 2]>(),
        rarely(),
        0..NAMES.len(),
    )
        .prop_map(
            |(selector, ports, [is_exposed, is_headless], has_udp, written_for)| Service {
                facts: ServiceFacts {
                    name: "",
                    unsupported: (has_udp || selector.is_empty()).then_some("it cannot be held"),
                    selector,
                    ports,
                    is_exposed,
                    is_headless: is_headless && !is_exposed,
                },
                written_for,
            },
        )
}

fn any_namespace() -> impl Strategy<Value = Namespace> {
    (
        vec(any_workload(), 1..=NAMES.len()),
        vec(any_service(), 1..=NAMES.len()),
    )
        .prop_map(|(workloads, mut services)| {
            for (service, name) in services.iter_mut().zip(NAMES) {
                service.facts.name = name;
            }
            Namespace {
                workloads,
                services,
            }
        })
}

impl Namespace {
    /// Whether a Service leads to a running pod of a workload, as Kubernetes would have it.
    fn leads_to(&self, service: &Service, index: usize) -> bool {
        let (workload, selector) = (&self.workloads[index], &service.facts.selector);
        let has = |label| {
            workload.facts.pod_labels.contains(label) || workload.run_time_labels.contains(label)
        };
        let is_selected = if selector.is_empty() {
            service.written_for == index
        } else {
            selector.iter().all(has)
        };
        is_selected && !workload.facts.is_stopped
    }

    /// What the operator sees once it has put the members of `layout` to sleep.
    fn facts(&self, layout: &Layout) -> GroupFacts<'static> {
        let candidate = |(index, workload): (usize, &Workload)| match layout
            .members
            .iter()
            .find(|member| member.workload == index)
        {
            Some(member) => Candidate {
                is_stopped: true,
                manager: Manager::Group,
                named_services: member
                    .services
                    .iter()
                    .map(|service| NAMES[*service])
                    .collect(),
                ..workload.facts.clone()
            },
            None => {
                let leading = self
                    .services
                    .iter()
                    .filter(|service| self.leads_to(service, index));
                Candidate {
                    live_services: leading.map(|service| service.facts.name).collect(),
                    ..workload.facts.clone()
                }
            }
        };
        GroupFacts {
            has_agent: true,
            workloads: self.workloads.iter().enumerate().map(candidate).collect(),
            services: self
                .services
                .iter()
                .map(|service| service.facts.clone())
                .collect(),
            ..GroupFacts::default()
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 4000, ..seeded::config() })]

    #[test]
    fn whatever_answered_before_the_label_answers_during_sleep(namespace in any_namespace()) {
        let layout = plan(&namespace.facts(&Layout::default())).layout;
        let is_member = |index: &usize| layout.members.iter().any(|member| member.workload == *index);
        for (index, service) in namespace.services.iter().enumerate() {
            let behind = Vec::from_iter((0..namespace.workloads.len()).filter(|workload| namespace.leads_to(service, *workload)));
            let is_for_scrapers = service.facts.ports.iter().all(|port| port.is_for_metrics);
            if !behind.iter().any(is_member) || (is_for_scrapers && !service.facts.is_exposed) {
                continue;
            }
            prop_assert!(behind.iter().all(is_member) && service.facts.unsupported.is_none());
            let naming = Vec::from_iter(layout.members.iter().filter(|member| member.services.contains(&index)));
            prop_assert_eq!(naming.len(), 1);
            for port in service.facts.ports.iter().filter(|port| !port.is_for_metrics || is_for_scrapers) {
                prop_assert!(naming[0].ignored_ports.iter().all(|ignored| ignored.name != port.name));
            }
        }

        // A change of its Services would wake a member.
        let services_of = |layout: &Layout| {
            let mut all = Vec::from_iter(layout.members.iter().map(|member| (member.workload, member.services.clone())));
            all.sort();
            all
        };
        prop_assert_eq!(services_of(&plan(&namespace.facts(&layout)).layout), services_of(&layout));
    }

    #[test]
    fn each_selected_workload_is_listed_once_and_none_joins_that_a_sleep_would_harm(namespace in any_namespace()) {
        let facts = namespace.facts(&Layout::default());
        let layout = plan(&facts).layout;
        for (index, workload) in facts.workloads.iter().enumerate() {
            let as_member = layout.members.iter().filter(|member| member.workload == index).count();
            let as_left_out = layout.left_out.iter().filter(|(other, _)| *other == index).count();
            prop_assert_eq!(as_member + as_left_out, usize::from(workload.is_selected));
            let is_harmed = workload.exclude.is_some() || workload.is_stopped || workload.owner.is_some()
                || workload.is_tunnel || workload.storage != Storage::Safe || workload.nature == Nature::Other;
            prop_assert!(as_member == 0 || !is_harmed);
        }
    }
}
