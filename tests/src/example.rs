//! The application in `examples/application`, with short waits.

use crate::{
    app::trigger,
    node::{feed, run, scratch},
    *,
};
use std::{fs, os::unix::fs::PermissionsExt};

pub const MEMBERS: [&str; 6] = ["web", "api", "worker", "report", "postgres", "redis"];

pub struct Example<'a> {
    lab: &'a Lab,
    web: App,
    views: u64,
}

fn page_request(url: &str) -> reqwest::RequestBuilder {
    net::client(false).get(url).header("host", "shop.example")
}

/// An empty folder on the node, that a pod may write to as any user.
pub fn host_folder(name: &str) -> Value {
    let folder = scratch(name);
    fs::set_permissions(&folder, fs::Permissions::from_mode(0o777)).unwrap();
    json!({"path": folder})
}

/// Makes the databases' volumes, since the test cluster has nothing that provides any.
pub async fn provide_volumes(api: &api::Api, namespace: &str) {
    for database in ["postgres", "redis"] {
        let name = format!("{namespace}-{database}-{}", std::process::id());
        let spec = json!({
            "accessModes": ["ReadWriteOnce"],
            "capacity": {"storage": "1Gi"},
            "claimRef": {"namespace": namespace, "name": format!("data-{database}-0")},
            "hostPath": host_folder(&name),
        });
        api.within("")
            .apply("PersistentVolume", &name, json!({"spec": spec}))
            .await;
    }
}

impl<'a> Example<'a> {
    /// Applies it with its hand-written ElastiServices, and waits until all of it is awake.
    pub async fn start(lab: &'a Lab) -> Self {
        let example = Self::deploy(lab).await;
        run(&format!(
            "kubectl apply -n {} -f examples/application/elasti.yaml",
            lab.namespace
        ))
        .await;
        example.is_awake().await;
        example
    }

    /// Applies it as a user would, with no ElastiService.
    pub async fn deploy(lab: &'a Lab) -> Self {
        let namespace = &lab.namespace;
        provide_volumes(lab, namespace).await;
        // Nothing here calls the headless Services, so the databases need not outwait a DNS cache.
        let manifests = run("kubectl kustomize examples/application").await;
        let manifests = manifests.replace("seconds: 30", "seconds: 1");
        feed(&format!("kubectl apply -n {namespace} -f -"), &manifests).await;

        let web = App::existing(lab, "web").await;
        Self { lab, web, views: 0 }
    }

    /// Asserts that a page is served, and that both databases have counted every earlier one.
    pub async fn view_page(&mut self) {
        self.view_page_at(&self.web.url("/")).await;
    }

    /// The same through an ingress controller.
    pub async fn view_page_at(&mut self, url: &str) {
        let counts = net::seen(page_request(url)).await;
        self.count_view(counts);
    }

    /// The same after a resolver was replaced. That closes the sessions that ran through it, and the API's pool
    /// tests none, so that one error is allowed. The next view shows that it has lost nothing.
    pub async fn view_page_with_a_pool_that_may_be_closed(&mut self, url: &str) {
        let (status, body) = net::send(page_request(url)).await;
        if status == 200 {
            return self.count_view(serde_json::from_str(&body).unwrap());
        }
        let log = run(&format!(
            "kubectl logs -n {} deployment/api",
            self.lab.namespace
        ))
        .await;
        println!("{status} from a pool's closed session");
        assert!(
            status == 502 && log.contains("views = session.query("),
            "{status} {body} {log}"
        );
        self.view_page_at(url).await;
    }

    fn count_view(&mut self, counts: Value) {
        self.views += 1;
        assert_eq!(counts, json!({"postgres": self.views, "redis": self.views}));
    }

    pub async fn is_awake(&self) {
        for name in MEMBERS {
            self.lab.app(name).reaches("Awake").await;
        }
    }

    /// The names of the pods that have not ended.
    pub async fn pods(&self) -> Vec<String> {
        let pods = self.lab.list("Pod", "").await.into_iter();
        let running = pods.filter(|pod| pod["status"]["phase"] != "Succeeded");
        running.map(|pod| text(&pod["metadata"]["name"])).collect()
    }

    /// Has the entrance's trigger say idle until no pod is left. The others keep their own settings.
    pub async fn falls_asleep(&self) {
        let idle = json!({"triggers": [trigger("vector(0)")], "cooldownPeriod": 1});
        self.web.edit(idle).await;
        for name in MEMBERS {
            self.lab.app(name).reaches("Asleep").await;
        }
        until("the last pod to go", async || self.pods().await.is_empty()).await;
        self.web.sleeps().await;
        self.web.edit(json!({"cooldownPeriod": 900})).await;
    }
}
