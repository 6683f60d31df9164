//! The mirrored policy against an evaluator that is written from the NetworkPolicy specification,
//! and shares no code with the translation.

use super::{
    plan::Rules,
    translate::{Admitted, Pods, Unknown},
};
use elasti_watch::PodIdentity;
use k8s_openapi::api::networking::v1::NetworkPolicySpec;
use proptest::{
    collection::{btree_map, vec},
    option,
    prelude::*,
    sample::select,
    test_runner::RngSeed,
};
use serde_json::{Value, json};
use std::{collections::BTreeMap, net::Ipv4Addr};

type Labels = BTreeMap<String, String>;

/// One end of a connection.
#[derive(Clone, Debug)]
struct Party {
    address: Ipv4Addr,
    /// The namespace is absent for a client outside the cluster.
    namespace: Option<&'static str>,
    labels: Labels,
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn matches(selector: &Value, labels: &Labels) -> bool {
    let mut equalities = selector["matchLabels"].as_object().into_iter().flatten();
    equalities.all(|(name, value)| json!(labels.get(name)) == *value)
        && items(&selector["matchExpressions"]).iter().all(|term| {
            let value = json!(labels.get(term["key"].as_str().unwrap()));
            match term["operator"].as_str().unwrap() {
                "In" => items(&term["values"]).contains(&value),
                "NotIn" => !items(&term["values"]).contains(&value),
                operator => value.is_null() == (operator == "DoesNotExist"),
            }
        })
}

fn is_inside(cidr: &Value, address: Ipv4Addr) -> bool {
    let (network, length) = cidr.as_str().unwrap().split_once('/').unwrap();
    let differing = network.parse::<Ipv4Addr>().unwrap().to_bits() ^ address.to_bits();
    differing.leading_zeros() >= length.parse().unwrap()
}

/// Whether `policies`, which are in the namespace of `to`, let `from` open a TCP connection.
fn allows(
    policies: &[Value],
    from: &Party,
    to: &Party,
    port: i64,
    named_ports: &BTreeMap<String, i32>,
) -> bool {
    let is_peer = |peer: &Value| {
        if let Some(block) = peer.get("ipBlock") {
            let is_excepted = items(&block["except"])
                .iter()
                .any(|cidr| is_inside(cidr, from.address));
            return is_inside(&block["cidr"], from.address) && !is_excepted;
        }
        from.namespace.is_some_and(|namespace| {
            let team = if namespace == "shop" { "x" } else { "y" };
            let labels = [("kubernetes.io/metadata.name", namespace), ("a", team)];
            let labels = labels
                .map(|(name, value)| (name.into(), value.into()))
                .into();
            let is_in_namespace = match &peer["namespaceSelector"] {
                Value::Null => from.namespace == to.namespace,
                selector => matches(selector, &labels),
            };
            is_in_namespace && matches(&peer["podSelector"], &from.labels)
        })
    };
    let is_port = |entry: &Value| {
        entry["protocol"].as_str().unwrap_or("TCP") == "TCP"
            && match &entry["port"] {
                Value::Null => true,
                Value::String(name) => json!(named_ports.get(name)) == port,
                first => {
                    first.as_i64() <= Some(port)
                        && Some(port) <= entry["endPort"].as_i64().or(first.as_i64())
                }
            }
    };
    let is_open_or = |list: &Value, check: &dyn Fn(&Value) -> bool| {
        items(list).is_empty() || items(list).iter().any(check)
    };

    let isolates = |policy: &&Value| {
        is_open_or(&policy["policyTypes"], &|type_| type_ == "Ingress")
            && matches(&policy["podSelector"], &to.labels)
    };
    let isolating: Vec<_> = policies.iter().filter(isolates).collect();
    let mut rules = isolating
        .iter()
        .flat_map(|policy| items(&policy["ingress"]));
    isolating.is_empty()
        || rules
            .any(|rule| is_open_or(&rule["from"], &is_peer) && is_open_or(&rule["ports"], &is_port))
}

fn labels() -> impl Strategy<Value = Labels> {
    btree_map("[ab]", "[xy]", 0..3)
}

fn selector() -> impl Strategy<Value = Value> {
    let operator = select(&["In", "NotIn", "Exists", "DoesNotExist"][..]);
    let term = ("[ab]", operator, vec("[xy]", 1..3)).prop_map(
        |(key, operator, values)| json!({"key": key, "operator": operator, "values": values}),
    );
    (option::weighted(0.4, labels()), vec(term, 0..2))
        .prop_map(|(labels, terms)| json!({"matchLabels": labels, "matchExpressions": terms}))
}

fn policy() -> impl Strategy<Value = Value> {
    let peer = prop_oneof![
        selector().prop_map(|pods| json!({"podSelector": pods})),
        selector().prop_map(|namespaces| json!({"namespaceSelector": namespaces})),
        (selector(), selector()).prop_map(
            |(pods, namespaces)| json!({"podSelector": pods, "namespaceSelector": namespaces})
        ),
        vec(Just("10.0.0.2/31"), 0..2)
            .prop_map(|except| json!({"ipBlock": {"cidr": "10.0.0.0/30", "except": except}})),
    ];
    let port = select(vec![
        json!({}),
        json!({"protocol": "UDP"}),
        json!({"port": 80}),
        json!({"port": 81, "protocol": "TCP"}),
        json!({"port": 80, "protocol": "SCTP"}),
        json!({"port": 81, "endPort": 82}),
        json!({"port": "web"}),
        json!({"port": "other"}),
    ]);
    let rule = (
        option::weighted(0.8, vec(peer, 0..3)),
        option::of(vec(port, 0..3)),
    )
        .prop_map(|(from, ports)| json!({"from": from, "ports": ports}));
    let types = select(vec![
        json!(null),
        json!(["Ingress"]),
        json!(["Egress"]),
        json!(["Ingress", "Egress"]),
    ]);
    (selector(), types, vec(rule, 0..3)).prop_map(
        |(pods, types, rules)| json!({"podSelector": pods, "policyTypes": types, "ingress": rules}),
    )
}

fn source() -> impl Strategy<Value = Party> {
    let namespace = option::weighted(0.8, select(&["shop", "other", "elasti"][..]));
    (0..6_u8, namespace, labels()).prop_map(|(last, namespace, labels)| Party {
        address: [10, 0, 0, last].into(),
        namespace,
        labels,
    })
}

fn spec(policy: &Value) -> NetworkPolicySpec {
    serde_json::from_value(policy.clone()).unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        cases: 1000,
        ..ProptestConfig::default()
    })]

    #[test]
    fn each_resolver_port_admits_just_whom_the_pods_port_would(
        policies in vec(policy(), 0..4),
        workloads in vec((labels(), 80..83, select(vec![json!(80), json!(82), json!("web")])), 1..4),
        sources in vec(source(), 12),
    ) {
        let specs: Vec<_> = policies.iter().map(spec).collect();
        let identity = |labels: &Labels, web| PodIdentity { labels: labels.clone(), named_ports: [("web".into(), web)].into() };
        let mut rules = Rules::default();
        for (resolver_port, (labels, web, target)) in (10_000..).zip(&workloads) {
            let pods = Pods { namespace: "shop", identity: &identity(labels, *web), has_template: true };
            let admitted = pods.admitted(specs.iter(), &serde_json::from_value(target.clone()).unwrap());
            prop_assert!(rules.add(resolver_port, admitted.unwrap()));
        }
        let base = json!({"podSelector": {"matchLabels": {"app": "resolver"}}, "policyTypes": ["Ingress"]});
        let mirrored = rules.into_policy(&spec(&base)).map(|policy| json!(policy));
        let on_resolvers: Vec<_> = mirrored.into_iter().chain([base]).collect();

        let party = |namespace, labels| Party { address: Ipv4Addr::UNSPECIFIED, namespace: Some(namespace), labels };
        let resolver = party("elasti", [("app".into(), "resolver".into())].into());
        for (resolver_port, (labels, web, target)) in (10_000..).zip(&workloads) {
            let (pod, port) = (party("shop", labels.clone()), target.as_i64().unwrap_or((*web).into()));
            for source in &sources {
                prop_assert_eq!(
                    allows(&on_resolvers, source, &resolver, resolver_port, &BTreeMap::new()),
                    allows(&policies, source, &pod, port, &identity(labels, *web).named_ports),
                    "from {:?} to port {}", source, resolver_port
                );
            }
        }
    }
}

#[test]
fn what_only_a_pod_could_tell_is_not_guessed() {
    let identity = PodIdentity {
        labels: [("app".into(), "db".into())].into(),
        ..PodIdentity::default()
    };
    let judge = |has_template, policy: Value| {
        let pods = Pods {
            namespace: "shop",
            identity: &identity,
            has_template,
        };
        pods.admitted(
            [spec(&policy)].iter(),
            &serde_json::from_value(json!(80)).unwrap(),
        )
    };
    let selecting = |labels| json!({"podSelector": {"matchLabels": labels}});
    let index = "apps.kubernetes.io/pod-index";

    assert_eq!(
        judge(true, selecting(json!({index: "0"}))),
        Err(Unknown::Label(index.into()))
    );
    assert_eq!(
        judge(true, selecting(json!({index: "0", "app": "web"}))),
        Ok(Admitted::Everyone)
    );
    assert_eq!(
        judge(false, selecting(json!({"tier": "a"}))),
        Err(Unknown::Label("tier".into()))
    );
    assert_eq!(
        judge(false, json!({"ingress": [{"ports": [{"port": "web"}]}]})),
        Err(Unknown::Port)
    );
}
