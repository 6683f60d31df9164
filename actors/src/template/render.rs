//! Makes a pod template into the specs of a Deployment and a Service.
//!
//! The template stays plain JSON. So a field that is newer than this program is passed on, and the
//! API server judges it.

use elasti_crds::{TEMPLATE_WORKLOAD, names};
use serde_json::{Value, json};
use std::collections::HashSet;

/// Long enough for proxies to stop sending a pod new connections.
const PRE_STOP_SECONDS: u64 = 5;
const DEFAULT_GRACE_SECONDS: u64 = 30;
const PROBE_PERIOD_SECONDS: u64 = 2;

pub(super) struct Rendered {
    /// The one label by which both objects select the pods. A Deployment's selector cannot change,
    /// so the template's own labels are no part of it.
    pub(super) selector: Value,
    pub(super) pod_template: Value,
    pub(super) service_ports: Vec<Value>,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum BadTemplate {
    #[error("it is over the limit of 128 KiB or 8192 fields and list items")]
    TooLarge,
    #[error("its metadata and labels must be maps")]
    Metadata,
    #[error("it has no list at spec.containers; write it as a Deployment's spec.template")]
    NoContainers,
}

pub(super) fn render(mut template: Value, workload: &str) -> Result<Rendered, BadTemplate> {
    if template.is_null() {
        return Err(BadTemplate::TooLarge);
    }
    let is_map = |value: &Value| value.is_object() || value.is_null();
    let metadata = &template["metadata"];
    if !is_map(metadata) || !is_map(&metadata["labels"]) {
        return Err(BadTemplate::Metadata);
    }

    let grace = template["spec"]["terminationGracePeriodSeconds"].as_u64();
    let pre_stop = PRE_STOP_SECONDS.min(grace.unwrap_or(DEFAULT_GRACE_SECONDS));
    let containers = template
        .pointer_mut("/spec/containers")
        .and_then(Value::as_array_mut)
        .filter(|containers| containers.iter().all(Value::is_object))
        .ok_or(BadTemplate::NoContainers)?;
    for container in containers.iter_mut() {
        add_defaults(container, pre_stop);
    }
    let service_ports = service_ports(containers);

    let label = names::label_value(workload);
    template["metadata"]["labels"][TEMPLATE_WORKLOAD] = json!(label);
    Ok(Rendered {
        selector: json!({TEMPLATE_WORKLOAD: label}),
        pod_template: template,
        service_ports,
    })
}

fn ports_of(container: &Value) -> impl Iterator<Item = &Value> {
    container["ports"].as_array().into_iter().flatten()
}

fn protocol_of(port: &Value) -> &str {
    port["protocol"].as_str().unwrap_or("TCP")
}

fn add_defaults(container: &mut Value, pre_stop_seconds: u64) {
    let tcp_port = ports_of(container).find(|port| protocol_of(port) == "TCP");
    if let Some(port) = tcp_port.map(|port| port["containerPort"].clone())
        && container["readinessProbe"].is_null()
    {
        container["readinessProbe"] =
            json!({"tcpSocket": {"port": port}, "periodSeconds": PROBE_PERIOD_SECONDS});
    }

    let lifecycle = &container["lifecycle"];
    let lacks_pre_stop =
        lifecycle.is_null() || (lifecycle.is_object() && lifecycle["preStop"].is_null());
    if lacks_pre_stop && pre_stop_seconds > 0 {
        container["lifecycle"]["preStop"] = json!({"sleep": {"seconds": pre_stop_seconds}});
    }
}

/// One for each container port. The port's name says its protocol, so it is kept where it can be.
fn service_ports(containers: &[Value]) -> Vec<Value> {
    let (mut numbers, mut names) = (HashSet::new(), HashSet::new());
    let mut service_ports = Vec::new();
    for port in containers.iter().flat_map(ports_of) {
        let (number, protocol) = (&port["containerPort"], protocol_of(port));
        if !numbers.insert((number.to_string(), protocol)) {
            continue;
        }
        let own_name = port["name"].as_str().filter(|name| names.insert(*name));
        let name = match (own_name, protocol) {
            (Some(name), _) => name.into(),
            (None, "TCP") => format!("port-{number}"),
            (None, other) => format!("port-{number}-{}", other.to_lowercase()),
        };
        // By its name, a port is found in the old pods and the new while its number changes.
        let target = own_name.map_or(number.clone(), Value::from);
        service_ports.push(
            json!({"name": name, "port": number, "targetPort": target, "protocol": protocol}),
        );
    }
    service_ports
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_containers(containers: Value) -> Value {
        json!({"spec": {"containers": containers}})
    }

    #[test]
    fn a_container_gets_the_probe_and_the_sleep_that_it_lacks() {
        let complete = json!({"ports": [{"containerPort": 1}], "readinessProbe": {"exec": {}}, "lifecycle": {"preStop": {"exec": {}}}});
        let bare = json!({"ports": [{"containerPort": 53, "protocol": "UDP"}, {"containerPort": 80}], "lifecycle": {"postStart": {}}});
        let template = with_containers(json!([complete, bare, {"newField": 1}]));
        let rendered = render(template, "web").unwrap();
        let containers = &rendered.pod_template["spec"]["containers"];
        let sleep = json!({"sleep": {"seconds": 5}});
        assert_eq!(containers[0], complete);
        assert_eq!(containers[1]["readinessProbe"]["tcpSocket"]["port"], 80);
        assert_eq!(
            containers[1]["lifecycle"],
            json!({"postStart": {}, "preStop": sleep})
        );
        assert_eq!(
            containers[2],
            json!({"newField": 1, "lifecycle": {"preStop": sleep}})
        );
        assert_eq!(
            rendered.pod_template["metadata"]["labels"],
            rendered.selector
        );
    }

    #[test]
    fn the_sleep_fits_the_grace_period() {
        for (grace, seconds) in [(2, json!(2)), (0, Value::Null)] {
            let template =
                json!({"spec": {"terminationGracePeriodSeconds": grace, "containers": [{}]}});
            let pod = render(template, "web").unwrap().pod_template;
            let pre_stop = &pod["spec"]["containers"][0]["lifecycle"]["preStop"];
            assert_eq!(pre_stop["sleep"]["seconds"], seconds);
        }
    }

    #[test]
    fn each_container_port_has_one_service_port_with_a_name_of_its_own() {
        let template = with_containers(json!([
            {"ports": [{"name": "http", "containerPort": 80}, {"containerPort": 53}, {"containerPort": 53, "protocol": "UDP"}]},
            {"ports": [{"name": "http", "containerPort": 81}, {"name": "again", "containerPort": 80}]},
        ]));
        let ports = render(template, "web").unwrap().service_ports;
        let describe =
            |port: &Value| format!("{} {} {}", port["name"], port["port"], port["targetPort"]);
        assert_eq!(
            Vec::from_iter(ports.iter().map(describe)),
            [
                r#""http" 80 "http""#,
                r#""port-53" 53 53"#,
                r#""port-53-udp" 53 53"#,
                r#""port-81" 81 81"#
            ]
        );
    }

    #[test]
    fn no_shape_of_template_panics() {
        for odd in [json!(null), json!(1), json!("text"), json!([1]), json!({})] {
            for template in [
                json!({"spec": odd}),
                json!({"containers": [{"image": odd}]}),
                with_containers(json!([[odd]])),
            ] {
                assert!(render(template, "web").is_err());
            }
            let containers = json!([{"ports": odd, "lifecycle": odd}, {"ports": [odd]}]);
            let labelled = json!({"metadata": {"labels": odd}, "spec": {"containers": containers}});
            assert_eq!(
                render(labelled, "web").is_ok(),
                odd.is_null() || odd.is_object()
            );
            assert!(render(with_containers(containers), "web").is_ok());
        }
    }
}
