//! Opens TCP sockets, with the options that all of ours have.

use socket2::{Domain, SockRef, Socket, TcpKeepalive, Type};
use std::{
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    time::Duration,
};
use tokio::{
    net::{TcpListener, TcpStream},
    time::timeout,
};

/// Long enough for one lost SYN.
pub(crate) const DIAL_TIMEOUT: Duration = Duration::from_millis(2500);

/// Listens on one address or, given none, on all addresses of both families that the kernel has.
pub fn listen(address: Option<IpAddr>, port: u16) -> io::Result<TcpListener> {
    let open = |address: IpAddr| {
        let address = SocketAddr::new(address, port);
        Socket::new(Domain::for_address(address), Type::STREAM, None)
            .map(|socket| (socket, address))
    };
    let (socket, address) = match address {
        Some(address) => open(address)?,
        None => {
            open(Ipv6Addr::UNSPECIFIED.into()).or_else(|_| open(Ipv4Addr::UNSPECIFIED.into()))?
        }
    };

    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    socket.set_reuse_address(true)?;
    socket.set_nonblocking(true)?;
    // Accepted connections inherit these.
    set_options(&socket)?;
    socket.bind(&address.into())?;
    socket.listen(i32::MAX)?;
    TcpListener::from_std(socket.into())
}

pub(crate) async fn dial(address: SocketAddr) -> io::Result<TcpStream> {
    let stream = timeout(DIAL_TIMEOUT, TcpStream::connect(address)).await??;
    set_options(&SockRef::from(&stream))?;
    Ok(stream)
}

/// Sends small writes at once, and notices within two minutes that a silent peer is gone.
fn set_options(socket: &Socket) -> io::Result<()> {
    let keepalive = TcpKeepalive::new()
        .with_time(Duration::from_secs(30))
        .with_interval(Duration::from_secs(10));
    socket.set_tcp_nodelay(true)?;
    socket.set_tcp_keepalive(&keepalive)
}

/// Completes when the peer has stopped sending, without reading what it has sent.
#[cfg(target_os = "linux")]
pub(crate) async fn finished_sending(stream: &TcpStream) {
    use tokio::io::Interest;
    // This interest reports a closed read half. Unlike READABLE, it does not report unread data.
    while stream
        .ready(Interest::PRIORITY)
        .await
        .is_ok_and(|ready| !ready.is_read_closed())
    {
        // It was urgent data. Forget that, and wait again.
        let _ = stream.try_io(Interest::PRIORITY, || {
            Err::<(), _>(io::ErrorKind::WouldBlock.into())
        });
    }
}

/// The same for a developer's machine. Unread data keeps a socket readable, so this has to poll.
#[cfg(not(target_os = "linux"))]
pub(crate) async fn finished_sending(stream: &TcpStream) {
    use tokio::io::Interest;
    while stream
        .ready(Interest::READABLE)
        .await
        .is_ok_and(|ready| !ready.is_read_closed())
    {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}
