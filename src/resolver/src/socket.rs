//! Opens TCP sockets, with the options that all of ours have.

use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    net::SendFlags,
};
use socket2::{Domain, SockRef, Socket, TcpKeepalive, Type};
use std::{
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    time::Duration,
};
use tokio::{
    io::Interest,
    net::{TcpListener, TcpSocket, TcpStream},
    time::timeout,
};

/// Long enough for one lost SYN.
pub(crate) const DIAL_TIMEOUT: Duration = Duration::from_millis(2500);

/// The most that the kernel keeps of what a caller has sent and we have not read.
pub(crate) const UNREAD_BYTES: usize = 32 << 10;

/// The sizes of the buffers for one direction, in bytes of memory.
#[derive(Clone, Copy)]
pub(crate) struct BufferSizes {
    /// A socket's buffer in the kernel.
    pub(crate) kernel: usize,
    /// What we read or write at a time.
    pub(crate) piece: usize,
    /// The kernel takes another piece only while less than this is waiting to be sent.
    backlog: u32,
}

impl BufferSizes {
    /// Linux allows little more than this by default.
    pub(crate) const WIDE: Self = Self {
        kernel: 400 << 10,
        piece: 64 << 10,
        backlog: 400 << 10,
    };
    pub(crate) const MEDIUM: Self = Self {
        kernel: 32 << 10,
        piece: 16 << 10,
        backlog: 1,
    };
    pub(crate) const NARROW: Self = Self {
        kernel: 6 << 10,
        piece: 2 << 10,
        backlog: 1,
    };

    /// A send buffer that is not quite full takes one more piece.
    pub(crate) const fn most_unsent(self) -> usize {
        self.kernel + self.piece
    }
}

/// Listens for callers. Their sockets start with the smallest buffers that work.
pub(crate) fn listen_for_callers(address: Option<IpAddr>, port: u16) -> io::Result<TcpListener> {
    let listener = listen(address, port)?;
    set_sizes(&SockRef::from(&listener), UNREAD_BYTES, BufferSizes::NARROW)?;
    Ok(listener)
}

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

/// Connects for a probe.
pub(crate) async fn dial(address: SocketAddr) -> io::Result<TcpStream> {
    dial_with(address, BufferSizes::NARROW.kernel, BufferSizes::NARROW).await
}

/// The sizes are set first, since the pod is told in the handshake how much it may send.
pub(crate) async fn dial_with(
    address: SocketAddr,
    receive: usize,
    send: BufferSizes,
) -> io::Result<TcpStream> {
    let socket = match address {
        SocketAddr::V4(_) => TcpSocket::new_v4()?,
        SocketAddr::V6(_) => TcpSocket::new_v6()?,
    };
    set_options(&SockRef::from(&socket))?;
    set_sizes(&SockRef::from(&socket), receive, send)?;
    timeout(DIAL_TIMEOUT, socket.connect(address)).await?
}

/// Linux doubles the sizes that it is given, to allow for its own overhead.
pub(crate) fn set_sizes(socket: &SockRef, receive: usize, send: BufferSizes) -> io::Result<()> {
    socket.set_recv_buffer_size(receive / 2)?;
    socket.set_send_buffer_size(send.kernel / 2)?;
    set_backlog(socket, send.backlog)
}

#[cfg(target_os = "linux")]
fn set_backlog(socket: &Socket, bytes: u32) -> io::Result<()> {
    socket.set_tcp_notsent_lowat(bytes)
}

#[cfg(not(target_os = "linux"))]
fn set_backlog(_: &Socket, _: u32) -> io::Result<()> {
    Ok(())
}

/// Sends what the kernel has room for, without waiting.
pub(crate) fn try_send(stream: &TcpStream, bytes: &[u8]) -> io::Result<usize> {
    // Without EOR, Linux would go on adding to its last packet, up to 64 KiB past the buffer's size.
    #[cfg(target_os = "linux")]
    let flags = SendFlags::EOR | SendFlags::NOSIGNAL;
    #[cfg(not(target_os = "linux"))]
    let flags = SendFlags::empty();
    stream.try_io(Interest::WRITABLE, || {
        Ok(rustix::net::send(stream, bytes, flags)?)
    })
}

/// Sends all of `bytes`, at most `piece` at a time.
pub(crate) async fn send_all(stream: &TcpStream, mut bytes: &[u8], piece: usize) -> io::Result<()> {
    while !bytes.is_empty() {
        match try_send(stream, &bytes[..piece.min(bytes.len())]) {
            Ok(sent) => bytes = &bytes[sent..],
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => stream.writable().await?,
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// Fails with `WouldBlock` while the kernel has bytes that the peer has had no room for.
pub(crate) fn check_sent(stream: &TcpStream) -> io::Result<()> {
    // With a backlog of one byte, a socket is writable only when nothing is waiting in it.
    set_backlog(&SockRef::from(stream), 1)?;
    match poll(
        &mut [PollFd::new(stream, PollFlags::OUT)],
        Some(&Timespec::default()),
    )? {
        0 => Err(io::ErrorKind::WouldBlock.into()),
        _ => Ok(()),
    }
}

/// Waits until the kernel has sent all that it was given, or the connection has failed. Until then
/// those bytes are our memory, even if we close the socket.
pub(crate) async fn flush(stream: &TcpStream) {
    if check_sent(stream).is_err() {
        let _ = stream
            .async_io(Interest::WRITABLE, || check_sent(stream))
            .await;
    }
}

/// Makes closing the socket reset the connection if bytes are still waiting in it, which frees them.
pub(crate) fn discard_unsent(stream: &TcpStream) {
    if check_sent(stream).is_err() {
        reset_on_close(stream);
    }
}

/// Makes closing the socket reset the connection, so that the peer does not take it for a clean end.
pub(crate) fn reset_on_close(stream: &TcpStream) {
    let _ = SockRef::from(stream).set_linger(Some(Duration::ZERO));
}

/// Completes when the connection has failed, as when the peer has answered a write with a reset.
pub(crate) async fn failure(stream: &TcpStream) {
    let _ = stream.ready(Interest::ERROR).await;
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
    while stream
        .ready(Interest::READABLE)
        .await
        .is_ok_and(|ready| !ready.is_read_closed())
    {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}
