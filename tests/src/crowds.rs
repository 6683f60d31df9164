//! Crowds of callers at one resolver, and the memory that they cost it.

use crate::{lab::RESOLVER, net::Wire, node::Process, *};
use bytes::Bytes;
use http_body_util::Empty;
use hyper_util::rt::{TokioExecutor, TokioIo};
use std::net::{IpAddr, SocketAddr};
use tokio::{net::TcpStream, task::JoinSet};

/// What the kernel keeps for a socket besides its buffers.
const SOCKET_BYTES: u64 = 2 << 10;

/// Lets this process open as many files as it may.
pub fn raise_file_limit() {
    use rustix::process::{Resource, getrlimit, setrlimit};
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    setrlimit(Resource::Nofile, limit).unwrap();
}

/// One resolver pod.
#[derive(Clone, Copy)]
pub struct Resolver {
    pub address: IpAddr,
    pub process: Process,
}

impl Resolver {
    pub async fn first(lab: &Lab) -> Self {
        let pod = lab.pods_of(RESOLVER).await.remove(0);
        Self {
            address: text(&pod["status"]["podIP"]).parse().unwrap(),
            process: Process::of_pod(&text(&pod["metadata"]["name"])).unwrap(),
        }
    }

    /// Its port for an app's first port.
    pub async fn port_for(self, app: &App) -> SocketAddr {
        let port = app.status().await["ports"][0]["resolverPort"].as_u64();
        SocketAddr::new(self.address, port.unwrap() as u16)
    }

    pub async fn metric(self, series: &str) -> f64 {
        net::metric(
            &net::get(format!("http://{}:8013/metrics", self.address))
                .await
                .1,
            series,
        )
    }

    /// The bytes that cgroup v2 could not reclaim from it: its heap, its sockets and their buffers.
    pub async fn memory(self) -> u64 {
        let list = format!(
            "nsenter -t {} -n ss --tcp --memory --numeric --no-header --oneline",
            self.process.0
        );
        let of_socket = |line: &str| {
            let figures = line.split_once("skmem:(")?.1.split(',');
            // What is received, what is queued to be sent, and what is reserved for either.
            let bytes = figures
                .filter_map(|figure| figure.strip_prefix(['r', 'w', 'f'])?.parse::<u64>().ok());
            Some(SOCKET_BYTES + bytes.sum::<u64>())
        };
        let sockets: u64 = node::run(&list).await.lines().filter_map(of_socket).sum();
        sockets + (self.process.memory("RssAnon") << 10)
    }
}

/// Opens connections that each send `text`. One that is turned away at once is left out.
pub async fn open(address: SocketAddr, count: usize, text: &str) -> Vec<Wire> {
    let mut wires = Vec::new();
    for _ in 0..count {
        let mut stream = TcpStream::connect(address).await.unwrap();
        if tokio::io::AsyncWriteExt::write_all(&mut stream, text.as_bytes())
            .await
            .is_ok()
        {
            wires.push(Wire(stream));
        }
    }
    wires
}

/// HTTP/2 connections, each with many requests at once.
pub struct Streams {
    pub connections: usize,
    pub streams: usize,
    pub path: &'static str,
    pub head_bytes: usize,
}

impl Streams {
    /// Each request gives its status, or 0 if it was not answered. Dropping them ends the crowd.
    pub async fn open(&self, address: SocketAddr) -> JoinSet<u16> {
        let padding = hyper::header::HeaderValue::try_from("x".repeat(self.head_bytes)).unwrap();
        let mut requests = JoinSet::new();
        for _ in 0..self.connections {
            let io = TokioIo::new(TcpStream::connect(address).await.unwrap());
            let handshake = hyper::client::conn::http2::handshake(TokioExecutor::new(), io);
            let Ok((mut client, connection)) = handshake.await else {
                continue;
            };
            tokio::spawn(connection);
            for _ in 0..self.streams {
                let request = hyper::Request::get(format!("http://crowd{}", self.path))
                    .header("padding", &padding);
                let answer = client.send_request(request.body(Empty::<Bytes>::new()).unwrap());
                requests.spawn(async { answer.await.map_or(0, |answer| answer.status().as_u16()) });
            }
        }
        requests
    }
}
