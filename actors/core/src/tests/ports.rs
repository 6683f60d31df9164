//! Who gets which resolver port.

use crate::tenancy::ports::{Allocator, Grant, Request, Rotation, Shortage};
use stateright::{Checker, Model, Property};
use std::time::Duration;

const REST_TIME: Duration = Duration::from_secs(600);

/// Invariant 5. A state is its history, which is short enough to replay.
struct PortHistories;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum PortEvent {
    Take,
    FreeNewest,
    /// A later cursor is stored, but the answer is lost.
    StoreUnheard,
    Restart,
}

impl Model for PortHistories {
    type State = Vec<PortEvent>;
    type Action = PortEvent;

    fn init_states(&self) -> Vec<Self::State> {
        vec![Vec::new()]
    }

    fn actions(&self, _: &Self::State, actions: &mut Vec<PortEvent>) {
        use PortEvent::*;
        actions.extend([Take, FreeNewest, StoreUnheard, Restart]);
    }

    fn next_state(&self, history: &Self::State, event: PortEvent) -> Option<Self::State> {
        (history.len() < 7).then(|| [history, &[event][..]].concat())
    }

    fn properties(&self) -> Vec<Property<Self>> {
        let property = "no port is given twice in a rotation, or is Istio's";
        vec![Property::always(property, |_, history: &Self::State| {
            let given = ports_given(history);
            given.is_sorted_by(|earlier, later| earlier < later)
                && !given.iter().any(|port| (15_000..=15_100).contains(port))
        })]
    }
}

fn ports_given(history: &[PortEvent]) -> Vec<u16> {
    let range = 14_998..=15_600;
    let mut rotation = Rotation::new(range.clone(), None);
    let mut stored = None;
    let mut in_use = Vec::new();
    let mut given = Vec::new();

    for event in history {
        match event {
            PortEvent::Take => {
                let mut taken = rotation.take();
                while taken == Err(Shortage::Unreserved) {
                    stored = Some(rotation.reservation());
                    rotation.reserved();
                    taken = rotation.take();
                }
                in_use.push(taken.unwrap());
                given.push(taken.unwrap());
            }
            PortEvent::FreeNewest => {
                if let Some(port) = in_use.pop() {
                    rotation.free(port);
                }
            }
            PortEvent::StoreUnheard => stored = Some(rotation.reservation()),
            PortEvent::Restart => {
                rotation = Rotation::new(range.clone(), stored);
                in_use.retain(|&port| rotation.adopt(port));
            }
        }
    }
    given
}

#[test]
fn ports_rotate_through_any_restarts() {
    PortHistories
        .checker()
        .spawn_dfs()
        .join()
        .assert_properties();
}

type Ports = Allocator<&'static str>;

fn register(ports: &mut Ports, key: &'static str, uid: &str, recorded: &[u16]) {
    let grant = |&resolver_port| Grant {
        service: key,
        name: "http".into(),
        port: 80,
        resolver_port,
    };
    ports.register(&key, key, &uid.into(), recorded.iter().map(grant));
}

fn granted(ports: &Ports, key: &'static str) -> Vec<u16> {
    ports
        .grants(&key)
        .iter()
        .map(|grant| grant.resolver_port)
        .collect()
}

fn request(service: &'static &'static str, name: &'static str) -> Request<'static, &'static str> {
    Request {
        service,
        name,
        port: 80,
        keep_clear: None,
        keep_only: false,
    }
}

#[test]
fn a_recorded_port_is_believed_once_and_only_if_it_is_free() {
    let mut ports = Ports::new(100..=199, 2, REST_TIME);
    register(&mut ports, "old", "1", &[150]);
    register(&mut ports, "young", "2", &[150, 151]);
    register(&mut ports, "old", "1", &[160]);
    assert_eq!(
        [granted(&ports, "old"), granted(&ports, "young")],
        [[150], [151]]
    );

    // The name now belongs to another object, so the former one's port is free.
    register(&mut ports, "old", "3", &[160]);
    ports.advance_to(REST_TIME);
    register(&mut ports, "third", "4", &[150]);
    assert_eq!(
        [granted(&ports, "old"), granted(&ports, "third")],
        [[160], [150]]
    );
}

#[test]
fn a_port_keeps_its_grant_while_it_keeps_its_service_and_name() {
    let mut ports = Ports::new(100..=199, 2, REST_TIME);
    ports.rotation().reserved();
    register(&mut ports, "web", "1", &[150]);

    ports
        .grant(&"web", &[request(&"web", "admin"), request(&"web", "http")])
        .unwrap();
    assert_eq!(granted(&ports, "web"), [100, 150]);
    ports.grant(&"web", &[request(&"other", "http")]).unwrap();
    assert_eq!(granted(&ports, "web"), [101]);
}

#[test]
fn a_renamed_port_keeps_its_grant_and_an_unsupported_service_gets_no_new_one() {
    let mut ports = Ports::new(100..=199, 2, REST_TIME);
    ports.rotation().reserved();
    register(&mut ports, "web", "1", &[150]);
    let keep_only = |name, port| Request {
        port,
        keep_only: true,
        ..request(&"web", name)
    };
    ports
        .grant(&"web", &[keep_only("new", 81), keep_only("renamed", 80)])
        .unwrap();
    assert_eq!(granted(&ports, "web"), [150]);
    assert_eq!(&*ports.grants(&"web")[0].name, "renamed");
}

#[test]
fn a_target_port_that_ingress_nginx_would_dial_is_not_handed_out() {
    let mut ports = Ports::new(100..=199, 2, REST_TIME);
    ports.rotation().reserved();
    let web = Request {
        keep_clear: Some(101),
        ..request(&"web", "http")
    };
    for (key, request) in [("web", web), ("next", request(&"next", "http"))] {
        register(&mut ports, key, key, &[]);
        ports.grant(&key, &[request]).unwrap();
    }
    assert_eq!(
        [granted(&ports, "web"), granted(&ports, "next")],
        [[100], [102]]
    );
}

#[test]
fn one_that_lacks_a_port_asks_again_when_that_may_help() {
    let mut ports = Ports::new(100..=100, 2, REST_TIME);
    let wanted = [request(&"late", "http")];
    register(&mut ports, "web", "1", &[100]);
    register(&mut ports, "late", "2", &[]);
    assert_eq!(ports.grant(&"late", &wanted), Err(Shortage::Exhausted));
    assert!(ports.take_retries().is_empty());

    ports.remove(&"web");
    assert!(
        ports
            .advance_to(REST_TIME - Duration::from_secs(1))
            .is_empty()
    );
    assert_eq!(
        ports.grant(&"late", &wanted),
        Err(Shortage::Exhausted),
        "a freed port rests"
    );
    assert_eq!(ports.advance_to(REST_TIME), [100]);
    assert_eq!(ports.take_retries(), ["late"].into());
    assert_eq!(ports.grant(&"late", &wanted), Err(Shortage::Unreserved));

    ports.rotation().reserved();
    ports.allow_retries();
    assert_eq!(ports.take_retries(), ["late"].into());
    assert_eq!(ports.grant(&"late", &wanted), Ok(()));
    ports.allow_retries();
    assert!(ports.take_retries().is_empty());
}

#[test]
fn a_namespace_cannot_take_the_last_ports_from_another() {
    let mut ports = Ports::new(100..=115, 2, REST_TIME);
    let names = "abcdefghijklmnopqrst";
    let mut ask = |key: &'static &'static str, count| {
        register(&mut ports, key, key, &[]);
        let requests: Vec<_> = (0..count).map(|at| request(key, &names[at..=at])).collect();
        loop {
            match ports.grant(key, &requests) {
                Err(Shortage::Unreserved) => ports.rotation().reserved(),
                _ if ports.rotation().clone().take() == Err(Shortage::Unreserved) => {
                    ports.rotation().reserved();
                }
                outcome => return (ports.grants(key).len(), outcome),
            }
        }
    };
    assert_eq!(ask(&"greedy", 20), (14, Err(Shortage::OverShare)));
    assert_eq!(ask(&"modest", 2), (2, Ok(())));
    assert_eq!(ask(&"greedy", 14), (14, Ok(())), "it keeps what it has");
    assert_eq!(ask(&"late", 1), (0, Err(Shortage::Exhausted)));
}
