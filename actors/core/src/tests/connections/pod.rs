//! A pod's sockets as the kernel would show them, and an agent that samples those.

use crate::{
    Time,
    triggers::connections::{
        Activity, CpuTime, Judgement, Limits, PodProfile, Relayed, Rules, ServicePort, Socket,
        SocketState, Source, Tracker, Volume, judge,
    },
};
use std::{collections::BTreeMap, net::IpAddr, time::Duration};

pub const HTTP: u16 = 8080;
pub const POSTGRES: u16 = 5432;
pub const METRICS: u16 = 9090;
pub const OWN_ADDRESS: IpAddr = address(0);
pub const RESOLVER: IpAddr = address(98);
/// An address of the same group.
pub const PEER: IpAddr = address(99);
pub const MAX_IDLE: Duration = Duration::from_hours(8);

pub const fn address(number: u8) -> IpAddr {
    IpAddr::V4(std::net::Ipv4Addr::new(10, 0, 0, number))
}

pub fn seconds(seconds: f64) -> Duration {
    Duration::from_secs_f64(seconds)
}

/// A number from 0 to 1 that is the same on each run.
pub fn noise(seed: u32, index: u32) -> f64 {
    let mut mixed = (u64::from(seed) << 32 | u64::from(index)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    mixed = (mixed ^ (mixed >> 29)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    ((mixed ^ (mixed >> 32)) as u32 as f64) / f64::from(u32::MAX)
}

pub struct Pod {
    pub now: Time,
    pub tracker: Tracker,
    pub limits: Limits,
    pub rules: Rules,
    pub sample_every: Duration,
    /// The CPU that it is using.
    pub millicores: u32,
    /// The share of its time that it spends waiting for a CPU.
    pub waiting_share: f64,
    pub is_ready: bool,
    /// The callers that [`RESOLVER`] has passed on.
    pub resolver: Vec<Relayed>,
    cpu_time: CpuTime,
    pub sockets: BTreeMap<u64, Socket>,
    next_sample: Time,
    last_cookie: u64,
}

impl Pod {
    pub fn new() -> Self {
        Self::with(PodProfile::default())
    }

    pub fn with(profile: PodProfile) -> Self {
        let limits = Limits::for_one_of(1);
        let mut pod = Self {
            now: Time::ZERO,
            tracker: Tracker::new(
                PodProfile {
                    addresses: vec![OWN_ADDRESS],
                    ..profile
                },
                limits,
                Time::ZERO,
            ),
            millicores: 1,
            is_ready: true,
            cpu_time: CpuTime::default(),
            waiting_share: 0.0,
            resolver: Vec::new(),
            limits,
            rules: Rules::default(),
            sample_every: seconds(1.13),
            sockets: BTreeMap::new(),
            next_sample: Time::ZERO,
            last_cookie: 0,
        };
        pod.wait(1.0);
        pod
    }

    pub fn wait(&mut self, time: f64) {
        self.wait_until(self.now + seconds(time));
    }

    pub fn wait_until(&mut self, time: Time) {
        while self.next_sample <= time {
            self.advance(self.next_sample);
            self.sample();
            self.next_sample += self.sample_every;
        }
        self.advance(time);
    }

    fn advance(&mut self, time: Time) {
        let elapsed = time.saturating_sub(self.now);
        self.cpu_time.used += elapsed * self.millicores / 1000;
        self.cpu_time.waited += elapsed.mul_f64(self.waiting_share);
        self.now = self.now.max(time);
    }

    fn sample(&mut self) {
        self.tracker.begin_sample(self.limits, self.now);
        for port in [HTTP, POSTGRES, METRICS] {
            self.tracker.sample_listener(port, self.now);
        }
        for socket in self.sockets.values() {
            self.tracker.sample_connection(socket, self.now);
        }
        self.tracker
            .end_sample(Some(self.cpu_time), self.is_ready, self.now);
    }

    /// Opens a connection, and returns its cookie.
    pub fn connect(&mut self, peer: IpAddr, port: u16) -> u64 {
        self.last_cookie += 1;
        let socket = Socket {
            cookie: self.last_cookie,
            port,
            peer,
            peer_port: 50_000,
            is_foreign: false,
            segments_sent: 0,
            state: SocketState::Established,
            volume: Volume::default(),
            last_received: self.now,
            last_sent: self.now,
            has_queued_data: false,
        };
        self.sockets.insert(socket.cookie, socket);
        socket.cookie
    }

    pub fn socket(&mut self, cookie: u64) -> &mut Socket {
        self.sockets.get_mut(&cookie).unwrap()
    }

    pub fn receive(&mut self, cookie: u64, bytes: u32) {
        let now = self.now;
        let socket = self.socket(cookie);
        socket.volume.received += bytes;
        socket.volume.segments += bytes.div_ceil(1400);
        socket.last_received = now;
    }

    pub fn send(&mut self, cookie: u64, bytes: u32) {
        let now = self.now;
        let socket = self.socket(cookie);
        socket.volume.sent += bytes;
        socket.segments_sent += bytes.div_ceil(1400);
        socket.last_sent = now;
    }

    pub fn close(&mut self, cookie: u64) {
        let mut socket = self.sockets.remove(&cookie).unwrap();
        socket.state = SocketState::PodClosed;
        socket.volume.received += 1;
        self.tracker.close(&socket, self.now);
    }

    /// A request on an open connection, which is answered at once.
    pub fn exchange(&mut self, cookie: u64, request: u32, answer: u32) {
        self.receive(cookie, request);
        self.send(cookie, answer);
    }

    /// The same on a connection of its own.
    pub fn call(&mut self, peer: IpAddr, port: u16, request: u32, answer: u32) {
        let cookie = self.connect(peer, port);
        self.exchange(cookie, request, answer);
        self.close(cookie);
    }

    /// What the agent would answer now.
    pub fn activity(&mut self) -> Activity {
        self.sample();
        self.tracker.activity(self.now)
    }

    /// The addresses from 100 up are of pods in `monitoring`.
    pub fn judgement(&mut self) -> Judgement {
        let port = |name: &str, number, on_pod, is_http| ServicePort {
            name: name.into(),
            number,
            on_pod,
            is_http,
        };
        let ports = [port("http", 80, HTTP, true), port("db", 5432, 5432, false)];
        let relayed = self.resolver.clone();
        let source = |caller: IpAddr, _| match caller {
            RESOLVER => Source::Resolver(&relayed),
            _ if caller >= address(100) => Source::PodIn("monitoring"),
            PEER => Source::Inside,
            _ => Source::Unknown,
        };
        let mut activity = self.activity();
        activity.named_ports = vec![crate::triggers::connections::NamedPort {
            name: "metrics".into(),
            port: METRICS,
        }];
        judge(&activity, &ports, &self.rules, source)
    }

    /// For how many seconds nobody who counts has used it, if anybody has.
    pub fn idle_for(&mut self) -> Option<f64> {
        let latest = self.judgement().uses.first().copied();
        latest.map(|latest| latest.idle_for.as_secs_f64())
    }
}
