//! A pod's sockets as the kernel would show them, and an agent that samples those.

use crate::{
    Time,
    triggers::connections::{
        Activity, Judgement, Limits, Rules, ServicePort, Socket, SocketState, Source, Tracker,
        Volume, judge,
    },
};
use std::{collections::BTreeMap, net::IpAddr, time::Duration};

pub const HTTP: u16 = 8080;
pub const POSTGRES: u16 = 5432;
pub const METRICS: u16 = 9090;
pub const OWN_ADDRESS: IpAddr = address(0);
pub const MAX_IDLE: Duration = Duration::from_hours(8);

pub const fn address(number: u8) -> IpAddr {
    IpAddr::V4(std::net::Ipv4Addr::new(10, 0, 0, number))
}

pub fn seconds(seconds: f64) -> Duration {
    Duration::from_secs_f64(seconds)
}

pub struct Pod {
    pub now: Time,
    pub tracker: Tracker,
    pub limits: Limits,
    pub rules: Rules,
    pub sample_every: Duration,
    pub sockets: BTreeMap<u64, Socket>,
    next_sample: Time,
    last_cookie: u64,
}

impl Pod {
    pub fn new() -> Self {
        let limits = Limits::for_one_of(1);
        let mut pod = Self {
            now: Time::ZERO,
            tracker: Tracker::new(vec![OWN_ADDRESS], limits, Time::ZERO),
            limits,
            rules: Rules {
                max_idle: MAX_IDLE,
                ignores_heartbeats: true,
                ignore: Vec::new(),
            },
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
            self.now = self.next_sample;
            self.sample();
            self.next_sample += self.sample_every;
        }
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
        self.tracker.end_sample(self.now);
    }

    /// Opens a connection, and returns its cookie.
    pub fn connect(&mut self, peer: IpAddr, port: u16) -> u64 {
        self.last_cookie += 1;
        let socket = Socket {
            cookie: self.last_cookie,
            port,
            peer,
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

    /// The addresses from 100 up are of pods in `monitoring`, and 99 is a peer's.
    pub fn judgement(&mut self) -> Judgement {
        let port = |name: &str, number, on_pod, is_http| ServicePort {
            name: name.into(),
            number,
            on_pod,
            is_http,
        };
        let ports = [port("http", 80, HTTP, true), port("db", 5432, 5432, false)];
        let source = |caller: IpAddr, _| match caller {
            _ if caller >= address(100) => Source::PodIn("monitoring"),
            _ if caller == address(99) => Source::Inside,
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
