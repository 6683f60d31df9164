//! The kernel's `sock_diag` interface for TCP: the sockets that are open, and each one that closes.
//!
//! A netlink socket belongs for good to the network namespace in which it was made, and keeps that
//! namespace alive.

use crate::clock;
use elasti_core::{
    Time,
    connections::{Socket, SocketState, Volume},
};
use netlink_packet_core::{
    NLM_F_DUMP, NLM_F_REQUEST, NetlinkHeader, NetlinkMessage, NetlinkPayload, Nla as _,
};
use netlink_packet_sock_diag::{
    SockDiagMessage,
    constants::{AF_INET, AF_INET6, IPPROTO_TCP, TCP_CLOSE_WAIT, TCP_ESTABLISHED},
    inet::{ExtensionFlags, InetRequest, InetResponse, SocketId, StateFlags, nlas::Nla},
};
use netlink_sys::{AsyncSocket, AsyncSocketExt, TokioSocket, protocols::NETLINK_SOCK_DIAG};
use rustix::io::Errno;
use std::{
    io,
    net::{IpAddr, SocketAddr},
    time::Duration,
};

/// `SKNLGRP_INET_TCP_DESTROY` and `SKNLGRP_INET6_TCP_DESTROY`, from `linux/sock_diag.h`.
const DESTROY_GROUPS: [u32; 2] = [1, 3];
/// `INET_DIAG_CGROUP_ID`, which a dump has from Linux 5.8.
const CGROUP_ID: u16 = 21;
/// The kernel puts no more than this in one datagram of a dump.
const DUMP_BYTES: usize = 32 << 10;
/// The news of one close is about 400 bytes.
const CLOSE_BYTES: usize = 2 << 10;
/// Room for the news of about 1,500 closes, unless `net.core.rmem_max` allows less.
const QUEUE_BYTES: usize = 1 << 20;

/// An IPv6 listener takes IPv4 callers too, and their sockets are then of its family.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Family {
    V4,
    V6,
}

impl Family {
    pub(crate) const BOTH: [Self; 2] = [Self::V4, Self::V6];

    pub(crate) fn of(address: &IpAddr) -> Self {
        if address.is_ipv4() {
            Self::V4
        } else {
            Self::V6
        }
    }
}

/// Lists the sockets of one namespace. The kernel answers at once, so nothing here waits.
pub(crate) struct Dumps(netlink_sys::Socket);

/// The sockets of one namespace, as they close. None is announced until [`Self::subscribe`].
pub(crate) struct Closes(TokioSocket);

pub(crate) enum CloseEvent {
    Closed(Socket),
    /// The queue was full, and the kernel has dropped some.
    Lost,
}

/// Opens both in the calling thread's network namespace.
pub(crate) fn open() -> io::Result<(Dumps, Closes)> {
    let dumps = netlink_sys::Socket::new(NETLINK_SOCK_DIAG)?;
    dumps.set_non_blocking(true)?;
    let mut closes = TokioSocket::new(NETLINK_SOCK_DIAG)?;
    closes.socket_mut().bind_auto()?;
    closes.socket_ref().set_rx_buf_sz(QUEUE_BYTES as i32)?;
    Ok((Dumps(dumps), Closes(closes)))
}

impl Dumps {
    pub(crate) fn listeners(
        &self,
        family: Family,
        mut visit: impl FnMut(SocketAddr),
    ) -> io::Result<()> {
        self.dump(family, StateFlags::LISTEN, |response, _| {
            let id = &response.header.socket_id;
            visit(SocketAddr::new(id.source_address, id.source_port));
        })
    }

    /// `visit` is also told the ID of the cgroup that made each, and when it was sampled.
    /// This walks the table of all the node's
    /// connections, whichever namespace they are in, and so takes a millisecond or more.
    pub(crate) fn connections(
        &self,
        family: Family,
        mut visit: impl FnMut(Socket, Option<u64>, Time),
    ) -> io::Result<()> {
        let states = StateFlags::ESTABLISHED
            | StateFlags::CLOSE_WAIT
            | StateFlags::LAST_ACK
            | StateFlags::FIN_WAIT1
            | StateFlags::FIN_WAIT2
            | StateFlags::CLOSING;
        self.dump(family, states, |response, now| {
            if let Some(socket) = socket_of(response, now) {
                visit(socket, cgroup_of(response), now);
            }
        })
    }

    fn dump(
        &self,
        family: Family,
        states: StateFlags,
        mut visit: impl FnMut(&InetResponse, Time),
    ) -> io::Result<()> {
        self.0.send(&dump_request(family, states), 0)?;
        let mut datagram = Vec::with_capacity(DUMP_BYTES);
        loop {
            datagram.clear();
            self.0.recv(&mut datagram, 0)?;
            let now = clock::now();
            let mut rest = &datagram[..];
            while !rest.is_empty() {
                match take_message(&mut rest)? {
                    NetlinkPayload::InnerMessage(SockDiagMessage::InetResponse(response)) => {
                        visit(&response, now)
                    }
                    NetlinkPayload::Done(done) if done.code == 0 => return Ok(()),
                    NetlinkPayload::Done(done) => {
                        return Err(io::Error::from_raw_os_error(-done.code));
                    }
                    NetlinkPayload::Error(error) => return Err(error.to_io()),
                    _ => {}
                }
            }
        }
    }
}

impl Closes {
    pub(crate) fn subscribe(&mut self) -> io::Result<()> {
        let mut groups = DESTROY_GROUPS.into_iter();
        groups.try_for_each(|group| self.0.socket_mut().add_membership(group))
    }

    /// With no subscriber, closing a socket costs the pod nothing more than it ever did.
    pub(crate) fn unsubscribe(&mut self) -> io::Result<()> {
        let mut groups = DESTROY_GROUPS.into_iter();
        groups.try_for_each(|group| self.0.socket_mut().drop_membership(group))
    }

    pub(crate) async fn next(&self) -> io::Result<CloseEvent> {
        let mut datagram = Vec::with_capacity(CLOSE_BYTES);
        let outcome = self.0.recv(&mut datagram).await;
        close_event(outcome, &datagram)
    }

    /// The next, if it is there already.
    pub(crate) fn try_next(&self) -> io::Result<Option<CloseEvent>> {
        let mut datagram = Vec::with_capacity(CLOSE_BYTES);
        match self.0.socket_ref().recv(&mut datagram, 0) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(None),
            outcome => close_event(outcome.map(drop), &datagram).map(Some),
        }
    }
}

fn close_event(received: io::Result<()>, mut datagram: &[u8]) -> io::Result<CloseEvent> {
    match received {
        Err(error) if Errno::from_io_error(&error) == Some(Errno::NOBUFS) => {
            return Ok(CloseEvent::Lost);
        }
        outcome => outcome?,
    };
    let closed = match take_message(&mut datagram)? {
        NetlinkPayload::InnerMessage(SockDiagMessage::InetResponse(response)) => {
            socket_of(&response, clock::now())
        }
        _ => None,
    };
    Ok(closed.map_or(CloseEvent::Lost, CloseEvent::Closed))
}

fn dump_request(family: Family, states: StateFlags) -> Vec<u8> {
    let (family, socket_id) = match family {
        Family::V4 => (AF_INET, SocketId::new_v4()),
        Family::V6 => (AF_INET6, SocketId::new_v6()),
    };
    let request = SockDiagMessage::InetRequest(InetRequest {
        family,
        protocol: IPPROTO_TCP,
        extensions: ExtensionFlags::INFO,
        states,
        socket_id,
    });
    let mut header = NetlinkHeader::default();
    header.flags = NLM_F_REQUEST | NLM_F_DUMP;
    let mut message = NetlinkMessage::new(header, request.into());
    message.finalize();

    let mut bytes = vec![0; message.buffer_len()];
    message.serialize(&mut bytes);
    bytes
}

fn take_message(bytes: &mut &[u8]) -> io::Result<NetlinkPayload<SockDiagMessage>> {
    let message = NetlinkMessage::deserialize(bytes).map_err(io::Error::other)?;
    let length = (message.header.length as usize).next_multiple_of(4);
    *bytes = bytes.get(length..).unwrap_or_default();
    Ok(message.payload)
}

fn cgroup_of(response: &InetResponse) -> Option<u64> {
    let mut id = [0; 8];
    let mut attributes = response.nlas.iter();
    attributes
        .find(|nla| nla.kind() == CGROUP_ID && nla.value_len() == id.len())?
        .emit_value(&mut id);
    Some(u64::from_ne_bytes(id))
}

/// The stub that the kernel keeps of a socket that has closed has no counters.
fn socket_of(response: &InetResponse, now: Time) -> Option<Socket> {
    let info = response.nlas.iter().find_map(|nla| match nla {
        Nla::TcpInfo(info) => Some(info),
        _ => None,
    })?;
    let (header, id) = (&response.header, &response.header.socket_id);
    let state = match header.state {
        TCP_ESTABLISHED => SocketState::Established,
        TCP_CLOSE_WAIT => SocketState::PeerClosed,
        _ => SocketState::PodClosed,
    };
    // A FIN takes one byte's place in a queue.
    let fin = u32::from(state != SocketState::Established);
    let ago = |millis: u32| now.saturating_sub(Duration::from_millis(millis.into()));
    Some(Socket {
        cookie: u64::from_ne_bytes(id.cookie),
        port: id.source_port,
        peer: id.destination_address.to_canonical(),
        peer_port: id.destination_port,
        is_foreign: false,
        state,
        segments_sent: info.data_segs_out,
        volume: Volume {
            received: info.bytes_received as u32,
            segments: info.data_segs_in,
            sent: info.bytes_sent.wrapping_sub(info.bytes_retrans) as u32,
        },
        last_received: ago(info.last_data_recv),
        last_sent: ago(info.last_data_sent),
        has_queued_data: header.recv_queue.max(header.send_queue) > fin,
    })
}
