//! NetworkPolicies, and callers to whom they apply. The tests' own connections come from the node,
//! which every policy admits.

use crate::{
    api::Api,
    lab::HOME,
    node::{Process, run, try_run},
    *,
};
use std::process::Command;

/// The peer that stands for the pods of an app.
pub fn pods_of(app: &str) -> Value {
    json!({"podSelector": {"matchLabels": {"app": app}}})
}

/// The peer that stands for the resolvers.
pub fn resolvers() -> Value {
    let mut peer = pods_of("elasti-resolver");
    peer["namespaceSelector"] = json!({"matchLabels": {"kubernetes.io/metadata.name": HOME}});
    peer
}

/// Admits only these peers to an app's pods.
pub async fn admit_only(app: &App, peers: &[Value]) {
    let mut spec = pods_of(&app.name);
    spec["ingress"] = json!([{"from": peers, "ports": [{"port": "web"}]}]);
    let policy = json!({"spec": spec});
    app.api.apply("NetworkPolicy", &app.name, policy).await;
}

/// A network namespace from which requests are made.
pub struct Client {
    /// The command that runs another in it.
    enter: String,
}

impl Client {
    /// Starts a pod that has the label `app` with its name.
    pub async fn pod(api: &Api, name: &str) -> Self {
        let mut app = App::new(api, name);
        app.serving().await;
        Self::of(&app.pods().await[0])
    }

    pub fn of(pod: &Value) -> Self {
        let pod = text(&pod["metadata"]["name"]);
        Self {
            enter: format!(
                "nsenter --target {} --net",
                Process::of_pod(&pod).unwrap().0
            ),
        }
    }

    /// The body of the answer, or curl's error.
    pub async fn get(&self, url: &str) -> Result<String, String> {
        let curl = "curl -sS --fail --noproxy * --connect-timeout 3 --max-time 100";
        let ran = try_run(&format!("{} {curl} {url}", self.enter), b"").await;
        if ran.code == 0 {
            Ok(ran.out)
        } else {
            Err(ran.err)
        }
    }

    pub async fn post(&self, url: &str, body: &Value) -> Result<String, String> {
        self.get(&format!("--data {body} {url}")).await
    }

    /// Whether it can open a connection. It sends nothing, so an HTTP port wakes nothing.
    pub async fn can_connect(&self, address: std::net::SocketAddr) -> bool {
        let (host, port) = (address.ip(), address.port());
        let line = format!("{} busybox nc -w 2 {host} {port} -e true", self.enter);
        try_run(&line, b"").await.code == 0
    }
}

/// A machine outside the cluster, on a cable to the first node. It goes when this is dropped.
pub struct Outsider(pub Client);

impl Outsider {
    pub const ADDRESS: &str = "192.168.201.2";

    pub async fn connect() -> Self {
        for line in [
            "netns add outside",
            "link add outside0 up type veth peer eth0 netns outside",
            "address add 192.168.201.1/24 dev outside0",
            &format!("-n outside address add {}/24 dev eth0", Self::ADDRESS),
            "-n outside link set eth0 up",
            "-n outside route add default via 192.168.201.1",
        ] {
            run(&format!("ip {line}")).await;
        }
        Self(Client {
            enter: "ip netns exec outside".into(),
        })
    }
}

impl Drop for Outsider {
    fn drop(&mut self) {
        let _ = Command::new("ip")
            .args(["netns", "delete", "outside"])
            .status();
    }
}
