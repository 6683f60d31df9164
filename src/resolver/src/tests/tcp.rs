//! Protocols that the resolver does not understand.

use super::{rig::Rig, wire::skip};
use tokio::io::AsyncWriteExt;

#[tokio::test]
async fn a_server_that_speaks_first_is_heard_whether_or_not_its_port_is_declared() {
    Rig::run(async |rig| {
        for port_name in ["tcp-mail", "mail"] {
            let mail = rig.asleep(port_name, port_name).await;
            let mut caller = mail.call("").await;
            if port_name == "mail" {
                skip(1).await;
            }
            mail.holds(1).await;

            let mut pod = mail.start_pod().await.accept().await;
            pod.send("220 hello\r\n").await;
            caller.expect("220 hello\r\n").await;
            caller.send("GET / HTTP/1.1\r\n\r\n").await;
            pod.expect("GET / HTTP/1.1\r\n\r\n").await;
        }
    })
    .await;
}

#[tokio::test]
async fn what_is_not_http_passes_untouched_whatever_the_port_is_called() {
    Rig::run(async |rig| {
        for (port_name, greeting) in [
            ("http", "*1\r\n$4\r\nPING\r\n"),
            ("https", "GET / HTTP/1.1\r\n\r\n"),
            ("any", "\x16\x03\x01"),
        ] {
            let service = rig.asleep(port_name, port_name).await;
            let mut caller = service.call(greeting).await;
            caller.half_close().await;
            service.holds(1).await;

            let mut pod = service.start_pod().await.accept().await;
            assert_eq!(pod.read_rest().await, greeting);
            pod.send("an answer after the half-close").await;
            drop(pod);
            assert_eq!(caller.read_rest().await, "an answer after the half-close");
        }
    })
    .await;
}

#[tokio::test]
async fn more_tunnels_than_there_are_pipes_each_keep_their_own_bytes() {
    Rig::run(async |rig| {
        let db = rig.asleep("db", "tcp").await;
        let pod = db.start_pod().await;
        let mut tunnels = Vec::new();
        for letter in 'a'..='l' {
            tunnels.push((
                db.call("").await,
                pod.accept().await,
                letter.to_string().repeat(8 << 20),
            ));
        }

        let transfers = tunnels
            .into_iter()
            .map(async |(mut caller, mut pod, text)| {
                let send = async {
                    caller.0.write_all(text.as_bytes()).await.unwrap();
                    caller.half_close().await;
                };
                // Reading late makes each tunnel wait with bytes in its pipe.
                let receive = async {
                    super::wire::settle().await;
                    pod.read_rest().await
                };
                assert!(tokio::join!(send, receive).1 == text);
            });
        futures_util::future::join_all(transfers).await;
    })
    .await;
}
