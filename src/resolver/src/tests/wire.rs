//! Both ends of a connection, driven byte by byte.

use std::{io::ErrorKind, net::SocketAddr, time::Duration};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    time::{Instant, advance, pause, resume, sleep, timeout},
};

/// How long anything may take. It is no measurement, only the end of a test that has failed.
const PATIENCE: Duration = Duration::from_secs(20);

pub const GET: &str = "GET / HTTP/1.1\r\n\r\n";
/// What a pod gets of that.
pub const FORWARDED_GET: &str = "GET / HTTP/1.1\r\nX-Forwarded-For: 127.0.0.1\r\n\r\n";
pub const OK: &str = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok";

pub async fn in_time<T>(what: &str, work: impl Future<Output = T>) -> T {
    timeout(PATIENCE, work)
        .await
        .unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}

pub async fn until(what: &str, mut check: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !check() {
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        sleep(Duration::from_millis(2)).await;
    }
}

/// Gives the resolver time to do something that it must not do.
pub async fn settle() {
    sleep(Duration::from_millis(100)).await;
}

/// Lets what is under way finish, and then moves the clock on. Between such jumps it runs as usual,
/// since a paused clock would not wait for the sockets.
pub async fn skip(seconds: u64) {
    settle().await;
    pause();
    advance(Duration::from_secs(seconds)).await;
    resume();
    settle().await;
}

/// One end of a connection.
pub struct Wire(pub TcpStream);

impl Wire {
    pub async fn send(&mut self, text: &str) {
        self.0.write_all(text.as_bytes()).await.unwrap();
    }

    /// Asserts that exactly this comes next.
    pub async fn expect(&mut self, text: &str) {
        let mut bytes = vec![0; text.len()];
        in_time(text, self.0.read_exact(&mut bytes)).await.unwrap();
        assert_eq!(String::from_utf8_lossy(&bytes), text);
    }

    /// Reads up to and including `end`.
    pub async fn read_through(&mut self, end: &str) -> String {
        let mut bytes = Vec::new();
        while !bytes.ends_with(end.as_bytes()) {
            bytes.push(in_time(end, self.0.read_u8()).await.unwrap());
        }
        String::from_utf8(bytes).unwrap()
    }

    /// Reads until the other end has finished.
    pub async fn read_rest(&mut self) -> String {
        let mut text = String::new();
        in_time("the end", self.0.read_to_string(&mut text))
            .await
            .unwrap();
        text
    }

    /// Asserts that a reset comes next, and not an orderly end.
    pub async fn expect_reset(&mut self) {
        let read = in_time("a reset", self.0.read_u8()).await;
        assert_eq!(read.unwrap_err().kind(), ErrorKind::ConnectionReset);
    }

    pub fn reset(self) {
        self.0.set_zero_linger().unwrap();
    }

    /// Asserts that nothing comes, not even the end.
    pub async fn expect_silence(&mut self) {
        tokio::select! {
            read = self.0.read_u8() => panic!("it gave {read:?}"),
            () = settle() => {}
        }
    }

    pub async fn half_close(&mut self) {
        self.0.shutdown().await.unwrap();
    }
}

/// A port of a pod, whose connections the test answers by hand.
pub struct Pod(TcpListener);

impl Pod {
    pub async fn listen() -> Self {
        Self::listen_on(0).await
    }

    pub async fn listen_on(port: u16) -> Self {
        Self(
            TcpListener::bind(SocketAddr::from(([127, 0, 0, 1], port)))
                .await
                .unwrap(),
        )
    }

    pub fn port(&self) -> u16 {
        self.0.local_addr().unwrap().port()
    }

    pub async fn accept(&self) -> Wire {
        Wire(
            in_time("a connection to the pod", self.0.accept())
                .await
                .unwrap()
                .0,
        )
    }

    /// Accepts a connection, and answers its one plain request.
    pub async fn answer_get(&self) -> Wire {
        let mut wire = self.accept().await;
        wire.expect(FORWARDED_GET).await;
        wire.send(OK).await;
        wire
    }

    pub async fn expect_no_connection(&self) {
        tokio::select! {
            _ = self.0.accept() => panic!("the pod got a connection"),
            () = settle() => {}
        }
    }
}
