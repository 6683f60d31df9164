//! Snapshots to start from: Deployment `web`, its Service `web`, and one resolver.

use crate::{Decision, Phase, Plan, Recorded, State, Time, Verdict, decide, service::snapshot::*};
use std::{
    net::{IpAddr, Ipv4Addr},
    time::Duration,
};

pub const COOLDOWN: Duration = Duration::from_secs(30);
pub const SETTLE_TIME: Duration = Duration::from_secs(30);
pub const READING_LIFETIME: Duration = Duration::from_secs(45);
pub const WAKE_TIMEOUT: Duration = Duration::from_secs(90);
pub const PORT: PortGrant = PortGrant {
    name: "http",
    resolver_port: 10_000,
};

pub const RESOLVER: Resolver = Resolver {
    pod: PodRef {
        name: "resolver-1",
        uid: "1",
    },
    node: Some("node"),
    addresses: &[IpAddr::V4(Ipv4Addr::new(10, 0, 0, 1))],
    connected: true,
    usable: true,
    report: Some(ResolverReport {
        ports: &[PORT.resolver_port],
        reachable: Some(true),
        usage: ResolverUsage::Unused,
    }),
};

pub const SECOND_RESOLVER: Resolver = Resolver {
    pod: PodRef {
        name: "resolver-2",
        uid: "2",
    },
    addresses: &[IpAddr::V4(Ipv4Addr::new(10, 0, 0, 2))],
    ..RESOLVER
};

pub const RIVAL: Rival = Rival {
    name: "older",
    object_kind: "Service",
    object_name: "web",
    leaving: false,
};

pub fn names(name: &'static str) -> Names<'static> {
    Names {
        services: vec![name],
        target: TargetRef {
            api_version: "apps/v1",
            kind: "Deployment",
            name,
        },
        scaled_object: None,
    }
}

pub fn service(name: &'static str, grant: PortGrant<'static>) -> Service<'static> {
    Service {
        name,
        spec: Some(ServiceSpec {
            unsupported: None,
            ports: vec![ServicePort {
                name: grant.name,
                app_protocol: None,
            }],
            families: vec![Family::V4],
            local_policy: None,
        }),
        grants: vec![grant],
        grants_recorded: true,
        ..Service::default()
    }
}

/// Our slice, as publishing these resolvers would leave it.
pub fn slice(resolvers: &[Resolver<'static>]) -> Slice<'static> {
    let endpoint = |resolver: &Resolver<'static>| Endpoint {
        address: resolver.addresses[0],
        state: EndpointState::Ready,
        hostname: None,
        pod: Some(resolver.pod),
        node: resolver.node,
    };
    Slice {
        name: "web-elasti-ipv4",
        family: Some(Family::V4),
        has_current_metadata: true,
        owner: SliceOwner::This,
        ports: vec![PORT],
        endpoints: resolvers.iter().map(endpoint).collect(),
    }
}

/// A workload with one ready pod, whose trigger has not been read.
pub fn awake_snapshot() -> Snapshot<'static> {
    Snapshot {
        installation: Installation {
            settle_time: SETTLE_TIME,
            reading_lifetime: READING_LIFETIME,
            quiet_connection_time: Duration::from_secs(900),
            shortest_sleep: Duration::from_secs(20),
            endpoints_name_pods: true,
            resolver_namespace: "elasti",
            resolver_service: "resolvers",
            ..Installation::default()
        },
        metadata: Metadata {
            has_finalizer: true,
            ..Metadata::default()
        },
        spec: Spec {
            names: Some(names("web")),
            min_replicas: 1,
            cooldown: COOLDOWN,
            wake_timeout: WAKE_TIMEOUT,
            has_triggers: true,
            ..Spec::default()
        },
        managed: Some(Managed {
            names: names("web"),
            synced: true,
            watches_current: true,
            proxies_may_lag: false,
            policy_pending: false,
            policy_failure: None,
            workload: Workload {
                state: RunState::Running(1),
                ready_pods: vec![PodId(1)],
                ..Workload::default()
            },
            services: vec![service("web", PORT)],
            headless: Vec::new(),
        }),
        resolvers: Resolvers {
            known: true,
            pods: vec![RESOLVER],
            ..Resolvers::default()
        },
        ..Snapshot::default()
    }
}

/// An ElastiService's snapshot and state, for a test to change and decide on.
#[derive(Clone)]
pub struct Case {
    pub snapshot: Snapshot<'static>,
    pub state: State,
}

impl Case {
    /// Awake, with an idle reading from time zero.
    pub fn awake() -> Self {
        let recorded = Recorded {
            phase: Some(Phase::Awake),
            ..Recorded::default()
        };
        let mut case = Self {
            snapshot: awake_snapshot(),
            state: State::new(recorded, Time::ZERO),
        };
        case.read(Verdict::Idle);
        case
    }

    /// Asleep, with its slice in place.
    pub fn asleep() -> Self {
        let mut case = Self::awake();
        case.state = State::new(
            Recorded {
                phase: Some(Phase::Asleep),
                ..Recorded::default()
            },
            Time::ZERO,
        );
        case.scale(0);
        case.workload().ready_pods.clear();
        case.publish();
        case.state.replaced_at = None;
        case
    }

    /// Idle for the whole cooldown, with its slice not yet published.
    pub fn settling() -> Self {
        let mut case = Self::awake();
        case.plan();
        case.idle_for(COOLDOWN.as_secs());
        case.plan();
        case
    }

    /// Published for the whole settle time, so that the next plan scales it down.
    pub fn settled() -> Self {
        let mut case = Self::settling();
        case.publish();
        case.plan();
        case.idle_for(SETTLE_TIME.as_secs());
        case
    }

    /// Raised from zero for a caller, with no pod yet.
    pub fn waking() -> Self {
        let mut case = Self::asleep();
        case.snapshot.resolvers.callers.held = true;
        case.plan();
        case.scale(1);
        case
    }

    /// Has had a ready pod for the whole overlap, so that the next plan begins to withdraw.
    pub fn woken() -> Self {
        let mut case = Self::waking();
        case.snapshot.resolvers.callers.held = false;
        case.workload().ready_pods.push(PodId(2));
        case.plan();
        case.wait(SETTLE_TIME.as_secs());
        case.read(Verdict::Busy);
        case
    }

    pub fn managed(&mut self) -> &mut Managed<'static> {
        self.snapshot.managed.as_mut().unwrap()
    }

    pub fn workload(&mut self) -> &mut Workload<'static> {
        &mut self.managed().workload
    }

    pub fn service(&mut self) -> &mut Service<'static> {
        &mut self.managed().services[0]
    }

    pub fn service_spec(&mut self) -> &mut ServiceSpec<'static> {
        self.service().spec.as_mut().unwrap()
    }

    pub fn scale(&mut self, replicas: i32) {
        self.workload().state = RunState::of_replicas(replicas);
    }

    pub fn publish(&mut self) {
        self.service().slices = vec![slice(&[RESOLVER])];
    }

    pub fn with_keda(&mut self, keda: Keda) {
        self.workload().keda = keda;
        self.managed().names.scaled_object = Some("web");
        self.snapshot.spec.names = Some(self.managed().names.clone());
    }

    /// Polls the trigger now.
    pub fn read(&mut self, verdict: Verdict) {
        self.snapshot.triggers = Triggers {
            reading: Some(JointReading {
                active_at: (verdict == Verdict::Busy).then_some(self.snapshot.now),
                verdict,
                at: self.snapshot.now,
                vouches_until: Some(self.snapshot.now),
                recheck: crate::triggers::Recheck::Never,
                last_use: None,
            }),
            entries: vec![TriggerEntry {
                verdict,
                reason: "TheReason",
                since: None,
                message: "the reading",
            }],
        };
    }

    pub fn wait(&mut self, seconds: u64) {
        self.snapshot.now += Duration::from_secs(seconds);
        self.snapshot.wall_clock += Duration::from_secs(seconds);
    }

    pub fn idle_for(&mut self, seconds: u64) {
        self.wait(seconds);
        self.read(Verdict::Idle);
    }

    pub fn decide(&mut self) -> Decision<'static> {
        decide(&self.snapshot, &mut self.state)
    }

    pub fn plan(&mut self) -> Box<Plan<'static>> {
        match self.decide() {
            Decision::Run(plan) => plan,
            other => panic!("expected a plan, and got {other:?}"),
        }
    }

    pub fn phase(&mut self) -> Option<Phase> {
        self.plan();
        self.state.phase()
    }
}
