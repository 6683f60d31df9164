//! Serves an accepted connection: works out its protocol, holds its caller, and forwards it.

mod buffer;
mod connection;
pub(crate) mod forgotten_tabs;
mod h2;
mod http1;
mod own_answer;
mod preamble;
mod reply;
mod tcp;
mod try_again;
mod waiting_page;

use crate::{
    admission::Ticket,
    hold::port::Port,
    metrics,
    protocol::{Protocol, sniff},
};
use buffer::{HEAD_READ_BYTES, read_more};
use connection::Connection;
use elasti_crds::protocol::Declared;
use preamble::Preamble;
use reply::Reply;
use std::{io::Read, net::IpAddr, rc::Rc, time::Duration};
use tokio::{
    net::TcpStream,
    task::spawn_local,
    time::{Instant, sleep, timeout_at},
};

/// How long a client has to show its protocol, on an undeclared port or once it has begun to speak.
const SNIFF_TIME: Duration = Duration::from_secs(1);
/// How long it may stay silent on an HTTP or TLS port. Browsers connect ahead of need.
const SILENCE_TIME: Duration = Duration::from_secs(60);
/// How long it has to be silent before its room may go to another caller.
const EXPENDABLE_AFTER: Duration = Duration::from_secs(1);

/// Starts a task for a connection, or turns it away if there was no room for it.
pub(crate) fn start(stream: TcpStream, peer: IpAddr, port: &Rc<Port>, ticket: Option<Ticket>) {
    metrics::count_connection();
    match ticket {
        Some(ticket) => drop(spawn_local(serve(Connection::new(
            stream,
            peer,
            port.clone(),
            ticket,
        )))),
        None => turn_away(&stream, port, &[]),
    }
}

/// There is no room even to read a request, so this does what it can without waiting.
fn turn_away(stream: &TcpStream, port: &Rc<Port>, already_read: &[u8]) {
    let reply = Reply::refusing(port.no_room(), port);
    let socket = socket2::SockRef::from(stream);
    let mut start = [0; HEAD_READ_BYTES];
    let length = (&*socket).read(&mut start).unwrap_or(0);

    let sent = [already_read, &start[..length]].concat();
    let expected = (port.state.borrow().declared == Declared::Http).then_some(Protocol::Http1);
    let _ = match sniff(&sent).or(expected) {
        Some(Protocol::Http1) => socket.send(&reply.to_http1(reply::Http1Options::default())),
        Some(Protocol::H2) => socket.send(&h2::refusal(&sent)),
        _ => Ok(0),
    };
}

/// Each protocol gets a new task of its own size, so that a held connection pays only for what it
/// uses.
async fn serve(mut connection: Connection) {
    match detect_protocol(&mut connection).await {
        Some(Protocol::Http1) => drop(spawn_local(http1::serve(connection))),
        Some(Protocol::H2) => drop(spawn_local(h2::serve(connection))),
        Some(Protocol::Tcp) => drop(spawn_local(tcp::serve(connection))),
        None => {}
    }
}

/// Reads until the protocol is clear. There is none if the connection ends without being a caller.
async fn detect_protocol(connection: &mut Connection) -> Option<Protocol> {
    let declared = connection.port.state.borrow().declared;
    let mut deadline = match declared {
        Declared::Tcp => return Some(Protocol::Tcp),
        Declared::Nothing => Instant::now() + SNIFF_TIME,
        Declared::Http | Declared::Tls => Instant::now() + SILENCE_TIME,
    };

    loop {
        let read = read_more(
            &mut connection.unsent,
            &mut connection.stream,
            HEAD_READ_BYTES,
        );
        let dismissed = async {
            sleep(EXPENDABLE_AFTER).await;
            connection.port.account.dismissed().await;
        };
        let read = tokio::select! {
            biased;
            read = timeout_at(deadline, read) => read,
            () = dismissed => return None,
        };
        let has_spoken = !connection.unsent.is_empty();
        match read {
            Ok(Ok(1..)) => {}
            // It may be waiting for the server to speak first.
            Err(_) if declared == Declared::Nothing => return Some(Protocol::Tcp),
            Ok(Ok(0)) | Err(_) if has_spoken && declared == Declared::Http => {
                return Some(Protocol::Http1);
            }
            Ok(Ok(0)) | Err(_) if has_spoken => return Some(Protocol::Tcp),
            _ => return None,
        }

        // What is not HTTP is passed on as it is, whatever the port is called.
        match look_past_preamble(connection) {
            Some(_) if declared == Declared::Tls => return Some(Protocol::Tcp),
            Some(protocol) => return Some(protocol),
            None if !connection.charge().await => {
                turn_away(&connection.stream, &connection.port, &connection.unsent);
                return None;
            }
            // A load balancer sends its header as soon as a browser connects.
            None if connection.unsent.is_empty() => {}
            None => deadline = deadline.min(Instant::now() + SNIFF_TIME),
        }
    }
}

/// Sets a PROXY protocol header aside, and says what follows it, unless more bytes are needed.
fn look_past_preamble(connection: &mut Connection) -> Option<Protocol> {
    if connection.preamble.is_empty() {
        match preamble::find(&connection.unsent) {
            Preamble::Absent => {}
            Preamble::Incomplete => return None,
            Preamble::Length(length) => {
                connection.preamble = connection.unsent.drain(..length).collect();
            }
        }
    }
    sniff(&connection.unsent)
}
