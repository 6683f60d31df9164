//! The kinds of Service, and those who read their slices.

use elasti_tests::{
    lab::{HOME, RESOLVER},
    net::{proxied, seen},
    *,
};
use futures_util::future::join_all;
use std::{net::SocketAddr, process::Stdio};

async fn port_seen(address: SocketAddr) -> Value {
    let seen = seen(net::client(false).get(format!("http://{address}/"))).await;
    assert!(proxied(&seen));
    seen["port"].clone()
}

#[tokio::test]
async fn every_port_of_a_long_named_dual_stack_load_balancer_wakes_it() {
    let lab = Lab::shared("ports").await;
    let ports = json!([{"name": "http", "port": 80, "targetPort": "web"}, {"name": "other", "port": 81, "targetPort": 8081, "appProtocol": "http"}]);
    let service =
        json!({"type": "LoadBalancer", "ipFamilyPolicy": "RequireDualStack", "ports": ports});
    let app = lab.app(&"a".repeat(63)).service(service).asleep().await;

    let resolvers = lab.pods_of(RESOLVER).await;
    let slices = app.slices().await;
    assert_eq!(slices.len(), 2, "one for each family");
    for slice in slices {
        assert!(
            text(&slice["metadata"]["name"]).starts_with(&app.name),
            "ingress-nginx goes by the name"
        );
        assert_eq!(
            (list(&slice["ports"]).len(), &slice["ports"][0]["protocol"]),
            (2, &json!("TCP"))
        );
        assert_eq!(
            slice["metadata"]["ownerReferences"][0]["kind"], "ElastiService",
            "Argo CD prunes what has no owner"
        );
        assert_eq!(list(&slice["endpoints"]).len(), resolvers.len());
        for endpoint in list(&slice["endpoints"]) {
            assert_eq!(
                endpoint["conditions"],
                json!({"ready": true, "serving": true, "terminating": false}),
                "Traefik wants them set"
            );
            let pod = &endpoint["targetRef"];
            assert_eq!(
                [&pod["kind"], &pod["namespace"], &endpoint["nodeName"]],
                ["Pod", HOME, "node"]
            );
            assert!(
                resolvers
                    .iter()
                    .any(|it| it["metadata"]["uid"] == pod["uid"]),
                "Istio and AWS look the pod up"
            );
        }
    }

    let node_port = lab.get("Service", &app.name).await["spec"]["ports"][1]["nodePort"]
        .as_u64()
        .unwrap() as u16;
    for (address, port) in [
        (app.address(80), 8080),
        (SocketAddr::new(app.ips[1], 81), 8081),
        (([10, 200, 0, 1], node_port).into(), 8081),
    ] {
        assert_eq!(port_seen(address).await, port);
        app.put_to_sleep().await;
    }
    assert_eq!(
        lab.list("Service", "").await.len(),
        1,
        "no second load balancer appears"
    );
}

#[tokio::test]
async fn ports_of_an_ipv6_node_port_service_can_be_edited_while_asleep() {
    let lab = Lab::shared("port-edits").await;
    let service = json!({"type": "NodePort", "ipFamilies": ["IPv6"], "ports": [{"port": 80, "targetPort": 8080}]});
    let app = lab.app("web").service(service).asleep().await;
    let before = app.status().await["ports"][0]["resolverPort"].take();
    let ports = json!([{"name": "a", "port": 85, "targetPort": 8081}, {"name": "b", "port": 86, "targetPort": 8080}]);
    lab.patch("Service", "web", json!({"spec": {"ports": ports}}))
        .await;
    until("the new ports", async || {
        list(&app.status().await["ports"]).len() == 2
    })
    .await;
    app.sleeps().await;
    assert!(
        list(&app.status().await["ports"])
            .iter()
            .all(|port| port["resolverPort"] != before),
        "a freed port is not reused soon"
    );
    assert_eq!(
        tokio::join!(port_seen(app.address(85)), port_seen(app.address(86))),
        (json!(8081), json!(8080))
    );
}

#[tokio::test]
async fn a_service_that_cannot_be_intercepted_says_so_and_stays_awake() {
    let lab = Lab::shared("unsupported").await;
    let cases = [
        (
            json!({"clusterIP": "None", "ports": null}),
            "lists no ports",
        ),
        (
            json!({"type": "ExternalName", "externalName": "example.test"}),
            "ExternalName",
        ),
        (json!({"selector": null}), "no selector"),
        (
            json!({"publishNotReadyAddresses": true}),
            "publishNotReadyAddresses",
        ),
        (json!({"ports": [{"port": 53, "protocol": "UDP"}]}), "UDP"),
        (json!({"internalTrafficPolicy": "Local"}), "Local"),
        (
            json!({"type": "NodePort", "externalTrafficPolicy": "Local"}),
            "Local",
        ),
    ];
    let check = async |(index, (service, words)): (usize, (Value, &str))| {
        let app = lab
            .app(&format!("case-{index}"))
            .service(service)
            .idle()
            .create(0)
            .await;
        assert!(
            app.says("Ready", "UnsupportedService")
                .await
                .contains(words)
        );
        app.has_replicas(1).await;
        throughout(seconds(9), "it stays up", async || {
            app.replicas().await == 1 && app.slices().await.is_empty()
        })
        .await;
    };
    join_all(cases.into_iter().enumerate().map(check)).await;
}

#[tokio::test]
async fn traefik_wakes_it_through_an_unmodified_ingress() {
    let lab = Lab::shared("ingress").await;
    let app = lab.app("web").asleep().await;
    let backend = json!({"service": {"name": "web", "port": {"number": 80}}});
    let rules = json!([{"host": "shop.test", "http": {"paths": [{"path": "/", "pathType": "Prefix", "backend": backend}]}}]);
    lab.apply("Ingress", "web", json!({"spec": {"rules": rules}}))
        .await;
    let flags = "--global.checkNewVersion=false --entryPoints.web.address=127.0.0.1:18080 --providers.kubernetesingress.namespaces=ingress";
    let _traefik = node::command(&format!("traefik {flags}"))
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    let ask = async || {
        net::send(
            net::client(false)
                .get("http://127.0.0.1:18080/")
                .header("host", "shop.test"),
        )
        .await
    };
    // Until it has read the Ingress, it refuses or answers 404. Without an endpoint it would answer
    // 503.
    let (status, body) = eventually("Traefik", async || {
        Some(ask().await).filter(|(status, _)| ![0, 404].contains(status))
    })
    .await;
    assert!(
        status == 200 && body.contains("\"x-forwarded-host\":\"shop.test\""),
        "{status} {body}"
    );
    until("our slices to go", async || {
        ask().await.0 == 200 && app.slices().await.is_empty()
    })
    .await;
    let direct = async || {
        serde_json::from_str::<Value>(&ask().await.1).unwrap()["headers"]["x-forwarded-for"]
            == "127.0.0.1"
    };
    until("Traefik to dial the pod", direct).await;
}

#[tokio::test]
async fn pods_that_the_resolvers_cannot_reach_stay_awake() {
    let lab = Lab::shared("network-policy").await;
    let app = lab.app("web").awake().await;
    let pod = text(&app.pods().await[0]["status"]["podIP"]);
    let resolvers: Vec<_> = lab
        .pods_of(RESOLVER)
        .await
        .iter()
        .map(|pod| text(&pod["status"]["podIP"]))
        .collect();
    let rule = format!(
        "PREROUTING -t raw -w -s {} -d {pod} -j DROP",
        resolvers.join(",")
    );
    node::run(&format!("iptables -I {rule}")).await;
    app.edit(json!({"triggers": [app::trigger("vector(0)")]}))
        .await;
    assert!(
        app.says("Ready", "PodsUnreachable")
            .await
            .contains("NetworkPolicy")
    );
    throughout(seconds(10), "callers get the pod", async || {
        !proxied(&app.ask().await) && app.replicas().await == 1
    })
    .await;
    node::run(&format!("iptables -D {rule}")).await;
    app.sleeps().await;
}
