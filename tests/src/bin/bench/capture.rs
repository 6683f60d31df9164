//! A packet capture, which shows when a write leaves the operator.

use elasti_tests::{
    node::{Process, run},
    *,
};
use k8s_openapi::jiff::Timestamp;
use rustix::process::Signal;
use std::process::Stdio;
use tokio::process::Child;

/// What the leading operator sends to the API server.
pub struct Capture {
    tcpdump: Child,
    file: String,
}

/// It is encrypted, so a kind of write is known by its length.
#[derive(Clone, Copy)]
pub struct Packet {
    /// Milliseconds since the moment of [`Packets::after`].
    pub delay: f64,
    pub length: f64,
}

/// The time of each, in seconds since the epoch, and its length.
pub struct Packets(Vec<(f64, f64)>);

impl Capture {
    pub async fn start(lab: &Lab) -> Self {
        let operator = text(&lab.home().get("Pod", &lab.leader().await).await["status"]["podIP"]);
        let file = node::scratch("delays").join("packets");
        let file = file.display().to_string();
        let filter = format!("src {operator} and dst port (443 or 6443) and greater 200");
        let command = format!("tcpdump -i cni0 -p -s 96 -Z root -w {file} {filter}");
        let tcpdump = node::command(&command)
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        until("the capture", async || std::fs::exists(&file).unwrap()).await;
        Self { tcpdump, file }
    }

    pub async fn finish(mut self) -> Packets {
        Process(self.tcpdump.id().unwrap() as i32).signal(Signal::INT);
        self.tcpdump.wait().await.unwrap();
        let packet = |line: &str| {
            Some((
                line.split(' ').next()?.parse().ok()?,
                line.rsplit(' ').next()?.parse().ok()?,
            ))
        };
        let lines = run(&format!("tcpdump -n -q -tt -r {}", self.file)).await;
        Packets(lines.lines().filter_map(packet).collect())
    }
}

impl Packets {
    /// Those of the `milliseconds` after `moment`.
    pub fn after(&self, moment: Timestamp, milliseconds: f64) -> impl Iterator<Item = Packet> {
        let moment = moment.duration_since(Timestamp::UNIX_EPOCH).as_secs_f64();
        let later = self.0[self.0.partition_point(|packet| packet.0 < moment)..].iter();
        later
            .map(move |&(time, length)| Packet {
                delay: (time - moment) * 1000.0,
                length,
            })
            .take_while(move |packet| packet.delay <= milliseconds)
    }
}

impl Packet {
    /// Names and versions differ by a digit or two.
    pub fn has_length(&self, length: f64) -> bool {
        (self.length - length).abs() <= 3.0
    }
}
