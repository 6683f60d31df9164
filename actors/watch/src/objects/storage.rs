//! Reads from a workload's spec where it keeps its data. The core judges that.

use crate::read::{Field, fields, whole};
use elasti_core::data::{Container, Storage, StorageSpec};
use serde_json::Value;

/// The kinds of volume whose content is the same for the next pod, on whichever node.
const PERSISTENT: [&str; 2] = ["persistentVolumeClaim", "nfs"];
/// The kinds that a program only reads.
const SETTINGS: [&str; 4] = ["configMap", "secret", "projected", "downwardAPI"];

/// The fields of a workload's spec that this reads, besides its template.
pub(super) const CLAIM_POLICY: Field = whole("persistentVolumeClaimRetentionPolicy").at_most(1, 8);
pub(super) const CLAIM_TEMPLATES: Field = fields("volumeClaimTemplates", &[]);

/// The field of a pod's spec that this reads, besides its containers.
pub(super) const VOLUMES: Field = fields(
    "volumes",
    &[
        whole("name"),
        fields(PERSISTENT[0], &[]),
        fields(PERSISTENT[1], &[]),
        fields(SETTINGS[0], &[]),
        fields(SETTINGS[1], &[]),
        fields(SETTINGS[2], &[]),
        fields(SETTINGS[3], &[]),
    ],
);

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn is_one_of(kinds: &[&str], volume: &Value) -> bool {
    kinds.iter().any(|kind| volume[kind].is_object())
}

/// Judges the `spec` of a workload of any kind.
pub fn storage_of(spec: &Value) -> Storage {
    let (policy, pod) = (
        &spec["persistentVolumeClaimRetentionPolicy"],
        &spec["template"]["spec"],
    );
    let has_claims = !items(&spec["volumeClaimTemplates"]).is_empty();
    let volumes = items(&pod["volumes"]);
    let sidecars = items(&pod["initContainers"]).iter();
    let sidecars = sidecars.filter(|container| container["restartPolicy"] == "Always");
    let containers = items(&pod["containers"]).iter().chain(sidecars);
    let described = StorageSpec {
        // The API server gives every StatefulSet this policy, and no other kind has it.
        is_stateful_set: policy.is_object(),
        deletes_claims: has_claims && policy["whenScaled"] == "Delete",
        has_persistent_volume: has_claims
            || volumes.iter().any(|volume| is_one_of(&PERSISTENT, volume)),
        containers: containers
            .map(|container| describe(container, volumes))
            .collect(),
    };
    described.judge()
}

fn describe(container: &Value, volumes: &[Value]) -> Container {
    let words = items(&container["command"])
        .iter()
        .chain(items(&container["args"]));
    let number = |port: &Value| port["containerPort"].as_u64()?.try_into().ok();
    let mut described = Container {
        image: container["image"].as_str().unwrap_or_default().into(),
        command_line: Vec::from_iter(words.filter_map(Value::as_str)).join(" "),
        ports: items(&container["ports"])
            .iter()
            .filter_map(number)
            .collect(),
        ..Container::default()
    };
    for mount in items(&container["volumeMounts"])
        .iter()
        .filter(|mount| mount["readOnly"] != true)
    {
        let path = mount["mountPath"].as_str().unwrap_or_default().into();
        match volumes
            .iter()
            .find(|volume| volume["name"] == mount["name"])
        {
            Some(volume) if is_one_of(&SETTINGS, volume) => {}
            Some(volume) if !is_one_of(&PERSISTENT, volume) => described.scratch_paths.push(path),
            // A name that the pod's volumes lack is a claim template's.
            _ => described.persistent_paths.push(path),
        }
    }
    described
}

#[cfg(test)]
mod tests {
    use super::*;
    use elasti_core::data::DataRisk;
    use serde_json::json;

    const POSTGRES: Option<DataRisk> = Some(DataRisk::Store("PostgreSQL"));
    const REDIS: Option<DataRisk> = Some(DataRisk::Store("Redis"));

    /// A workload with one container, which mounts each volume at its path.
    fn workload(mut container: Value, mounts: &[(&str, &str)]) -> Value {
        let mount = |(path, _): &(&str, _)| json!({"name": path, "mountPath": path});
        let volume = |(path, kind): &(_, &str)| json!({"name": path, *kind: {}});
        container["volumeMounts"] = mounts.iter().map(mount).collect();
        json!({"template": {"spec": {"containers": [container], "volumes": Vec::from_iter(mounts.iter().map(volume))}}})
    }

    fn risk(container: Value, mounts: &[(&str, &str)]) -> Option<DataRisk> {
        storage_of(&workload(container, mounts)).risk([])
    }

    #[test]
    fn a_store_is_told_by_its_image_however_that_is_written() {
        for (image, expected) in [
            ("postgres", POSTGRES),
            (
                "registry.example:5000/Bitnami/postgresql:16.1@sha256:0a",
                POSTGRES,
            ),
            ("redis/redis-stack-server:7", REDIS),
            ("quay.io/sclorg/postgresql-15-c9s", POSTGRES),
            ("oliver006/redis_exporter", None),
            ("mongo-express", None),
            ("postgrest/postgrest", None),
            ("redis.example/team/web:postgres", None),
            ("memcached", None),
        ] {
            assert_eq!(risk(json!({"image": image}), &[]), expected, "{image}");
        }
    }

    #[test]
    fn a_stores_image_that_runs_only_its_client_is_no_store() {
        let running = |script| {
            risk(
                json!({"image": "redis:7", "command": ["sh", "-c"], "args": [script]}),
                &[],
            )
        };
        assert_eq!(
            running("while :; do redis-cli -h redis blpop jobs 0; done"),
            None
        );
        assert_eq!(
            running("/usr/bin/redis-server& redis-cli set a b; wait"),
            REDIS
        );
        assert_eq!(running("/scripts/start.sh"), REDIS);
    }

    #[test]
    fn a_store_is_told_by_its_port_or_its_services_but_a_proxy_is_none() {
        let listening = |image| json!({"image": image, "ports": [{"containerPort": 5432}]});
        assert_eq!(risk(listening("team/seeded-db"), &[]), POSTGRES);
        assert_eq!(risk(listening("edoburu/pgbouncer"), &[]), None);

        let behind_service =
            |image, port| storage_of(&workload(json!({"image": image}), &[])).risk([port]);
        assert_eq!(behind_service("team/seeded-db", 6379), REDIS);
        assert_eq!(behind_service("team/web", 80), None);
        assert_eq!(behind_service("haproxy", 6379), None);
    }

    #[test]
    fn only_a_persistent_volume_that_can_hold_the_data_makes_a_store_safe() {
        const DATA: &str = "/var/lib/postgresql/data";
        const CLAIM: &str = "persistentVolumeClaim";
        for (image, mounts, expected) in [
            ("postgres", &[(DATA, "emptyDir")][..], POSTGRES),
            ("postgres", &[(DATA, "ephemeral")], POSTGRES),
            ("postgres", &[(DATA, "hostPath")], POSTGRES),
            (
                "postgres",
                &[(DATA, "emptyDir"), ("/backup", CLAIM)],
                POSTGRES,
            ),
            ("postgres", &[("/etc/postgresql", "configMap")], POSTGRES),
            (
                "postgres",
                &[(DATA, CLAIM), ("/var/lib/postgresql", "emptyDir")],
                None,
            ),
            (
                "postgres",
                &[("/mnt/pg", "nfs"), ("/tmp", "emptyDir")],
                None,
            ),
            (
                "team/app",
                &[("/var/lib/mysql/", "emptyDir")],
                Some(DataRisk::ScratchData),
            ),
            (
                "team/app",
                &[("/data", "emptyDir")],
                Some(DataRisk::ScratchData),
            ),
            (
                "team/app",
                &[("/data", "configMap"), ("/database.d", "emptyDir")],
                None,
            ),
            (
                "team/app",
                &[("/tmp", "emptyDir"), ("/var/cache/nginx", "emptyDir")],
                None,
            ),
        ] {
            assert_eq!(
                risk(json!({"image": image}), mounts),
                expected,
                "{image} {mounts:?}"
            );
        }
    }

    #[test]
    fn a_store_may_be_a_sidecar_but_not_a_step_of_the_start() {
        let mut spec = workload(
            json!({"image": "team/app"}),
            &[("/uploads", "persistentVolumeClaim")],
        );
        spec["template"]["spec"]["initContainers"] = json!([{"image": "postgres"}]);
        assert_eq!(storage_of(&spec).risk([]), None);

        spec["template"]["spec"]["initContainers"] =
            json!([{"image": "redis", "restartPolicy": "Always"}]);
        assert_eq!(storage_of(&spec).risk([]), REDIS);
    }

    #[test]
    fn a_stateful_set_needs_claims_that_outlive_a_scale_down() {
        for (when_scaled, claims, expected) in [
            ("Retain", json!([{}]), None),
            ("Delete", json!([{}]), Some(DataRisk::ClaimsDeleted)),
            ("Delete", json!([]), Some(DataRisk::NoVolume)),
        ] {
            let mut spec = workload(json!({"image": "team/app"}), &[]);
            spec["persistentVolumeClaimRetentionPolicy"] = json!({"whenScaled": when_scaled});
            spec["volumeClaimTemplates"] = claims;
            assert_eq!(storage_of(&spec).risk([]), expected, "{spec}");
        }
    }
}
