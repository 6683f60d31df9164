//! Clients.

use crate::*;
use std::net::SocketAddr;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

/// It opens a connection for each request, unless `keep_alive` is set.
pub fn client(keep_alive: bool) -> reqwest::Client {
    let builder = reqwest::Client::builder()
        .no_proxy()
        .tls_certs_only([])
        .redirect(reqwest::redirect::Policy::none());
    builder
        .pool_max_idle_per_host(usize::from(keep_alive))
        .read_timeout(PATIENCE * 2)
        .build()
        .unwrap()
}

/// The status and body, or 0 and the error.
pub async fn send(request: reqwest::RequestBuilder) -> (u16, String) {
    let answer = async {
        let response = request.send().await?;
        Ok::<_, reqwest::Error>((response.status().as_u16(), response.text().await?))
    };
    answer
        .await
        .unwrap_or_else(|error| (0, format!("{error:?}")))
}

pub async fn get(url: impl AsRef<str>) -> (u16, String) {
    send(client(false).get(url.as_ref())).await
}

/// What the fixture saw of a request that has to succeed.
pub async fn seen(request: reqwest::RequestBuilder) -> Value {
    let (status, body) = send(request).await;
    assert_eq!(status, 200, "{body}");
    serde_json::from_str(&body).unwrap()
}

/// Whether the fixture got a request from a resolver.
pub fn proxied(seen: &Value) -> bool {
    seen["headers"]["x-forwarded-for"].is_string()
}

/// The sum of the series of a metrics page that begin with `series`.
pub fn metric(page: &str, series: &str) -> f64 {
    page.lines()
        .filter(|line| line.starts_with(series))
        .filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok())
        .sum()
}

/// A connection on which bytes are written by hand.
pub struct Wire(pub TcpStream);

impl Wire {
    pub async fn open(address: SocketAddr, bytes: &str) -> Self {
        let mut wire = Self(TcpStream::connect(address).await.unwrap());
        wire.send(bytes).await;
        wire
    }

    pub async fn send(&mut self, bytes: &str) {
        self.0.write_all(bytes.as_bytes()).await.unwrap();
    }

    /// Reads until `end` has come, or the connection ends. An empty `end` never comes.
    pub async fn read_to(&mut self, end: &str) -> String {
        let (mut bytes, mut buffer) = (Vec::new(), vec![0; if end.is_empty() { 4096 } else { 1 }]);
        while end.is_empty() || !bytes.ends_with(end.as_bytes()) {
            match tokio::time::timeout(PATIENCE, self.0.read(&mut buffer))
                .await
                .expect("an answer")
            {
                Ok(length @ 1..) => bytes.extend(&buffer[..length]),
                _ => break,
            }
        }
        String::from_utf8_lossy(&bytes).into_owned()
    }
}
