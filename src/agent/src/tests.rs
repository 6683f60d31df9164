//! The agent in process: the real kernel on loopback, and a fake API server. Entering a pod's
//! namespace is tested on the cluster.

use crate::{
    Agent, Config, clock,
    sock_diag::{self, CloseEvent, Closes, Dumps, Family},
};
use elasti_core::connections::{Socket, SocketState, Unwatched, Volume};
use elasti_crds::ledger;
use elasti_fake_api::{FakeApi, local, millis, seconds};
use elasti_watch::{CacheBudget, Key, Scope, task::Task};
use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    time::{sleep, timeout},
};

/// A caller's end of a new connection, and the server's.
async fn connect(listener: &TcpListener) -> (TcpStream, TcpStream) {
    let caller = TcpStream::connect(listener.local_addr().unwrap()).await;
    (caller.unwrap(), listener.accept().await.unwrap().0)
}

fn open_socket(dumps: &Dumps, port: u16) -> Socket {
    let mut found = Vec::new();
    let visit = |socket, _, _| found.push(socket);
    dumps.connections(Family::V4, visit).unwrap();
    *found.iter().find(|own| own.port == port).unwrap()
}

async fn closed_socket(closes: &Closes, port: u16) -> Socket {
    loop {
        let event = timeout(seconds(10), closes.next()).await.unwrap().unwrap();
        match event {
            CloseEvent::Closed(socket) if socket.port == port => return socket,
            _ => {}
        }
    }
}

/// It is one test, since the flood at its end reaches every subscriber on the machine.
#[tokio::test]
async fn the_kernel_tells_of_open_and_closed_connections_and_of_lost_news() {
    let (dumps, mut closes) = sock_diag::open().unwrap();
    closes.subscribe().unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let mut listeners = Vec::new();
    let visit = |address| listeners.push(address);
    dumps.listeners(Family::V4, visit).unwrap();
    assert!(listeners.contains(&address));

    let began = clock::now();
    let (mut caller, mut server) = connect(&listener).await;
    sleep(millis(50)).await;
    caller.write_all(&[0; 80]).await.unwrap();
    server.readable().await.unwrap();
    let asked = open_socket(&dumps, address.port());
    assert_eq!(
        (asked.peer, asked.state),
        (address.ip(), SocketState::Established)
    );
    assert!(asked.has_queued_data && asked.last_received > asked.last_sent.max(began));

    server.read_exact(&mut [0; 80]).await.unwrap();
    server.write_all(&[0; 300]).await.unwrap();
    drop(server);
    caller.read_to_end(&mut Vec::new()).await.unwrap();
    drop(caller);
    let closed = closed_socket(&closes, address.port()).await;
    let Volume {
        received,
        segments,
        sent,
    } = closed.volume;
    assert_eq!((closed.cookie, closed.peer), (asked.cookie, address.ip()));
    assert!(
        (80..=81).contains(&received) && (segments, sent) == (1, 300),
        "{closed:?}"
    );

    // A reset by the pod wipes the counters. The tracker knows that by the peer's port.
    let (mut caller, mut server) = connect(&listener).await;
    caller.write_all(&[0; 80]).await.unwrap();
    server.read_exact(&mut [0; 80]).await.unwrap();
    server.set_zero_linger().unwrap();
    drop(server);
    let wiped = closed_socket(&closes, address.port()).await;
    assert_eq!(
        (wiped.peer, wiped.peer_port, wiped.volume),
        (address.ip(), 0, Volume::default())
    );

    for _ in 0..3000 {
        connect(&listener).await;
    }
    // The kernel announces closes from a queue of work, which may lag. Reading this slowly leaves ours to fill.
    let lost = async {
        while !matches!(closes.try_next().unwrap(), Some(CloseEvent::Lost)) {
            sleep(millis(10)).await;
        }
    };
    timeout(seconds(10), lost)
        .await
        .expect("the kernel tells of the loss");
}

#[tokio::test]
async fn only_selected_pods_are_looked_for_and_only_the_leader_may_ask() {
    #[expect(deprecated, reason = "it is the provider that the program uses")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let api = FakeApi::new("shop");
    for (namespace, name, host_network) in [
        ("shop", "web", false),
        ("shop", "host", true),
        ("shop", "other", false),
        ("bank", "web", false),
    ] {
        let pod = json!({"metadata": {"labels": {"app": name}}, "spec": {"hostNetwork": host_network, "containers": []},
            "status": {"podIPs": [{"ip": "10.2.0.1"}]}});
        api.within(namespace).put("pods", name, pod);
    }
    let selectors = json!([{"app": "web"}, {"app": "host"}]);
    api.put(
        "elastiservices",
        "web",
        json!({"status": {"watchedPods": selectors}}),
    );
    let head = json!({"labels": {ledger::LABEL: "true"}, "annotations": {ledger::LEADER_TOKEN: ledger::token_digest("secret")}});
    api.within("elasti")
        .put("leases", ledger::HEAD, json!({"metadata": head}));

    local(async {
        let scope = Scope {
            client: api.client(),
            namespaces: Vec::new(),
            cache: CacheBudget::unlimited(),
        };
        let config = Config {
            node: "node".into(),
            operator_namespace: "elasti".into(),
            netns_folder: "/no/such/folder".into(),
            cgroup_folder: "/no/such/folder".into(),
        };
        let (agent, work) = Agent::start(&scope, config);
        let _work = Task::spawn(work);
        assert!(agent.why_unready().is_some() && !agent.is_leader("secret"));
        while agent.why_unready().is_some() {
            sleep(millis(10)).await;
        }
        assert!(agent.is_leader("secret") && !agent.is_leader("guess"));

        let ask = async |namespace, name, uid_of| {
            let uid = api.within(namespace).get("pods", uid_of)["metadata"]["uid"].take();
            let report = agent.report(
                Key::new(namespace, name),
                uid.as_str().unwrap().into(),
                None,
            );
            report.await.unwrap().unwrap_err()
        };
        let failure = ask("shop", "web", "web").await;
        assert!(matches!(&failure, Unwatched::Failed(why) if why.contains("/no/such/folder")));
        assert_eq!(ask("shop", "host", "host").await, Unwatched::HostNetwork);
        for (namespace, name, uid_of) in [
            ("shop", "other", "other"),
            ("shop", "web", "other"),
            ("bank", "web", "web"),
        ] {
            assert_eq!(ask(namespace, name, uid_of).await, Unwatched::NotSelected);
        }
        api.within("bank").put(
            "elastiservices",
            "any",
            json!({"status": {"watchedPods": [{}]}}),
        );
        let is_selected = async {
            while ask("bank", "web", "web").await == Unwatched::NotSelected {
                sleep(millis(10)).await;
            }
        };
        timeout(seconds(10), is_selected)
            .await
            .expect("a selector with no terms selects all");
    })
    .await;
}
