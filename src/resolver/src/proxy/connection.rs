//! An accepted connection.

use crate::{admission::Ticket, port::Port};
use std::{net::IpAddr, rc::Rc};
use tokio::net::TcpStream;

pub(super) struct Connection {
    pub(super) stream: TcpStream,
    /// The caller's address.
    pub(super) peer: IpAddr,
    pub(super) port: Rc<Port>,
    /// What has been read from the caller, and not yet passed on.
    pub(super) unsent: Vec<u8>,
    _ticket: Ticket,
}

impl Connection {
    pub(super) fn new(stream: TcpStream, peer: IpAddr, port: Rc<Port>, ticket: Ticket) -> Self {
        // A dual-stack listener shows an IPv4 caller as ::ffff:a.b.c.d.
        Self {
            stream,
            peer: peer.to_canonical(),
            port,
            unsent: Vec::new(),
            _ticket: ticket,
        }
    }
}
