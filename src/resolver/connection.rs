//! Accepts connections, and works out which protocol each speaks.

use super::{
    admission::{Load, Ticket},
    door::Door,
    h2, http1,
    inbox::{HEAD_READ, fill},
    metrics,
    reply::Refusal,
    tunnel,
};
use std::{io::Read, net::IpAddr, rc::Rc, time::Duration};
use tokio::{
    net::{TcpListener, TcpStream},
    task::spawn_local,
    time::{Instant, sleep, timeout_at},
};

/// How long an undeclared port waits for the client to speak first.
const SNIFF: Duration = Duration::from_secs(1);
/// How long a declared one does. Browsers connect ahead of need.
const SILENCE: Duration = Duration::from_secs(60);

/// What a port's declaration says of the start of a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Opening {
    /// HTTP, so a connection with nothing sent is no caller.
    Http,
    /// TLS, of which the same is true.
    Tls,
    /// Nothing is to be read or waited for.
    Opaque,
    Undeclared,
}

impl Opening {
    pub fn declared(app_protocol: Option<&str>, name: &str) -> Self {
        let read = |text: &str| match text
            .trim_start_matches("kubernetes.io/")
            .split('-')
            .next()?
            .to_lowercase()
            .as_str()
        {
            "http" | "http2" | "h2c" | "grpc" | "ws" => Some(Self::Http),
            "https" | "tls" | "wss" => Some(Self::Tls),
            "tcp" => Some(Self::Opaque),
            _ => None,
        };
        app_protocol
            .and_then(read)
            .or(read(name))
            .unwrap_or(Self::Undeclared)
    }
}

#[derive(Debug, PartialEq)]
enum Protocol {
    Http1,
    H2,
    Opaque,
}

/// An accepted connection.
pub struct Caller {
    pub door: Rc<Door>,
    pub stream: TcpStream,
    pub address: IpAddr,
    pub inbox: Vec<u8>,
    _ticket: Ticket,
}

pub async fn accept(listener: TcpListener, door: Rc<Door>) {
    loop {
        let Ok((stream, peer)) = listener.accept().await else {
            // Out of files. The caller stays in the kernel's queue.
            Box::pin(sleep(Duration::from_millis(50))).await;
            continue;
        };
        metrics::routed();
        match Ticket::ask(&door.route, Load::CONNECTION) {
            Some(_ticket) => {
                let address = peer.ip().to_canonical();
                spawn_local(serve(Caller {
                    door: door.clone(),
                    stream,
                    address,
                    inbox: Vec::new(),
                    _ticket,
                }));
            }
            None => turn_away(&stream, door.opening.get()),
        }
    }
}

/// There is no room even to read a request, so this does what it can without waiting.
fn turn_away(stream: &TcpStream, opening: Opening) {
    let (socket, reply) = (socket2::SockRef::from(stream), Refusal::Full.reply());
    let mut start = [0; HEAD_READ];
    let length = (&*socket).read(&mut start).unwrap_or(0);
    if sniff(&start[..length]).map_or(opening == Opening::Http, |protocol| {
        protocol == Protocol::Http1
    }) {
        let _ = socket.send(&http1::encode(&reply, true, false));
    }
}

/// Each protocol gets a task of its own size, so that a held connection pays only for what it uses.
async fn serve(mut caller: Caller) {
    let opening = caller.door.opening.get();
    let mut deadline = Instant::now()
        + if opening == Opening::Undeclared {
            SNIFF
        } else {
            SILENCE
        };
    let protocol = loop {
        match sniff(&caller.inbox) {
            _ if opening == Opening::Opaque => break Protocol::Opaque,
            Some(_) if opening == Opening::Tls => break Protocol::Opaque,
            Some(protocol) => break protocol,
            None if !caller.inbox.is_empty() => deadline = deadline.min(Instant::now() + SNIFF),
            None => {}
        }
        match timeout_at(
            deadline,
            fill(&mut caller.inbox, &mut caller.stream, HEAD_READ),
        )
        .await
        {
            Ok(Ok(1..)) => {}
            Err(_) if opening == Opening::Undeclared => break Protocol::Opaque,
            Ok(Ok(0)) | Err(_) if !caller.inbox.is_empty() => {
                break if opening == Opening::Http {
                    Protocol::Http1
                } else {
                    Protocol::Opaque
                };
            }
            _ => return,
        }
    };
    match protocol {
        Protocol::Http1 => spawn_local(http1::serve(caller)),
        Protocol::H2 => spawn_local(h2::serve(caller)),
        Protocol::Opaque => spawn_local(tunnel::serve(caller)),
    };
}

/// What a connection's first bytes say, unless more are needed. What is not HTTP is passed on, whatever the port's name.
fn sniff(start: &[u8]) -> Option<Protocol> {
    const PREFACE: &[u8] = b"PRI * HTTP/2.0";
    if start.starts_with(PREFACE) {
        return Some(Protocol::H2);
    }
    let mut request = httparse::Request::new(&mut []);
    match request.parse(start) {
        _ if PREFACE.starts_with(start) => None,
        _ if request.version.is_some()
            || (request.method.is_some()
                && start.len() > 4 * HEAD_READ
                && request.path.is_none()) =>
        {
            Some(Protocol::Http1)
        }
        Ok(_) if start.len() <= 4 * HEAD_READ => None,
        _ => Some(Protocol::Opaque),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn first_bytes_tell_the_protocols_apart() {
        for (start, protocol) in [
            (
                &b"GET / HTTP/1.1\r\nHost: a\r\n\r\n"[..],
                Some(Protocol::Http1),
            ),
            (b"PROPFIND /a HTTP/1.0\r\n", Some(Protocol::Http1)),
            (b"PRI * HTTP/2.0\r\n\r\nSM", Some(Protocol::H2)),
            (b"PRI * HTTP/2.", None),
            (b"GET /a-long-pa", None),
            (b"get key\r\n", Some(Protocol::Opaque)),
            (b"*1\r\n$4\r\nPING\r\n", Some(Protocol::Opaque)),
            (b"\x16\x03\x01", Some(Protocol::Opaque)),
            (b"OPTIONS * RTSP/1.0\r\n", Some(Protocol::Opaque)),
        ] {
            assert_eq!(sniff(start), protocol, "{}", start.escape_ascii());
        }
    }

    #[test]
    fn app_protocol_outranks_the_name() {
        assert_eq!(
            Opening::declared(Some("kubernetes.io/h2c"), "tcp"),
            Opening::Http
        );
        assert_eq!(Opening::declared(Some("mysql"), "tcp-db"), Opening::Opaque);
        assert_eq!(Opening::declared(None, "httpd"), Opening::Undeclared);
    }
}
