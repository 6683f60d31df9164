//! Asks a database whether it is ready, in its own protocol and with no credential.

use crate::socket::dial;
use std::{io, net::SocketAddr};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

/// Version 3.0 of PostgreSQL's protocol.
const POSTGRES_VERSION: u32 = 3 << 16;
/// The role need not exist. Its name is there for whoever reads the server's log.
const POSTGRES_PARAMETERS: &[u8] = b"user\0elasti-probe\0database\0postgres\0\0";
/// The SQLSTATE with which it turns callers away while it starts up, recovers or shuts down.
const CANNOT_CONNECT_NOW: &[u8] = b"C57P03";
/// Enough for an error's code, which comes before its text.
const MAX_ERROR_BYTES: u32 = 512;

/// Sends a start-up message. The server is ready if it asks for a password, or refuses us for any
/// reason but that it takes no connections yet. `pg_isready` judges it in the same way.
pub(super) async fn postgres_is_ready(address: SocketAddr) -> io::Result<bool> {
    let mut stream = dial(address).await?;
    let length = 8 + POSTGRES_PARAMETERS.len() as u32;
    let head = [length.to_be_bytes(), POSTGRES_VERSION.to_be_bytes()];
    stream
        .write_all(&[head.as_flattened(), POSTGRES_PARAMETERS].concat())
        .await?;

    match stream.read_u8().await? {
        b'R' => Ok(true),
        b'E' => {
            let length = stream.read_u32().await?.saturating_sub(4);
            let mut error = vec![0; length.min(MAX_ERROR_BYTES) as usize];
            stream.read_exact(&mut error).await?;
            let mut fields = error.split(|byte| *byte == 0);
            let code = fields.find(|field| field.starts_with(b"C"));
            Ok(code.is_some_and(|code| code != CANNOT_CONNECT_NOW))
        }
        _ => Ok(false),
    }
}

/// Sends PING. Only PONG will do: a server that wants a password says so even while it is still
/// loading its data, and is left to its own probe.
pub(super) async fn redis_is_ready(address: SocketAddr) -> io::Result<bool> {
    let mut stream = dial(address).await?;
    stream.write_all(b"*1\r\n$4\r\nPING\r\n").await?;
    let mut answer = [0; 5];
    stream.read_exact(&mut answer).await?;
    Ok(&answer == b"+PONG")
}
