//! Reads a `connections` trigger's metadata, as people write it.

use crate::trigger::metadata::{settings, switch, text};
use elasti_core::connections::{IgnoreRule, PortRef, Rules};
use elasti_crds::{BadField, duration};
use elasti_watch::text::brief;
use ipnet::IpNet;
use serde_json::Value;
use std::net::IpAddr;

const MAX_IGNORE_RULES: usize = 64;
const EXAMPLE: &str = "{port: metrics}, {namespace: monitoring} or {cidr: 10.1.0.0/16}";

/// Errors and warnings begin with `path`, the place of the metadata in the object.
pub(crate) fn parse(
    path: &str,
    metadata: &Value,
    warnings: &mut Vec<String>,
) -> Result<Rules, BadField> {
    let keys = ["maxIdle", "ignore", "ignoreHeartbeats"];
    let [max_idle, ignore, heartbeats] = settings(path, metadata, keys, warnings)?;

    let max_idle = match text(path, "maxIdle", max_idle)? {
        None => Rules::default().max_idle,
        Some(text) => duration::parse_period(&text)
            .filter(|period| !period.is_zero())
            .ok_or_else(|| {
                BadField::under(
                    path,
                    "maxIdle",
                    format!(
                        "{:?} is not a time above 0; \
                     write seconds, or a duration such as 30m or 8h",
                        brief(&text)
                    ),
                )
            })?,
    };
    let entries = match ignore {
        None => &[][..],
        Some(Value::Array(entries)) if entries.len() <= MAX_IGNORE_RULES => entries,
        Some(_) => {
            return Err(BadField::under(
                path,
                "ignore",
                format!("must be a list of at most {MAX_IGNORE_RULES} entries, such as {EXAMPLE}"),
            ));
        }
    };
    let rule = |(index, entry)| ignore_rule(&format!("{path}.ignore[{index}]"), entry);
    Ok(Rules {
        max_idle,
        ignores_heartbeats: switch(path, "ignoreHeartbeats", heartbeats)?.unwrap_or(true),
        ignore: Result::from_iter(entries.iter().enumerate().map(rule))?,
        ..Rules::default()
    })
}

fn ignore_rule(path: &str, entry: &Value) -> Result<IgnoreRule, BadField> {
    // To pass over a condition would make the rule ignore more than was meant.
    let mut unknown_keys = Vec::new();
    let keys = ["port", "namespace", "cidr"];
    let [port, namespace, cidr] = settings(path, entry, keys, &mut unknown_keys)?;
    let lowercase =
        |key, value| Ok::<_, BadField>(text(path, key, value)?.map(|given| given.to_lowercase()));
    let rule = IgnoreRule {
        port: (lowercase("port", port)?.map(|text| port_ref(path, text))).transpose()?,
        namespace: (lowercase("namespace", namespace)?.map(|text| name(path, "namespace", text)))
            .transpose()?,
        range: (lowercase("cidr", cidr)?.map(|text| range(path, &text))).transpose()?,
    };
    if rule == IgnoreRule::default() || !unknown_keys.is_empty() {
        return Err(BadField::new(
            path,
            format!("must be a map such as {EXAMPLE}"),
        ));
    }
    Ok(rule)
}

pub(crate) fn port_ref(path: &str, text: String) -> Result<PortRef, BadField> {
    if text.contains(|letter: char| letter.is_ascii_alphabetic()) {
        return name(path, "port", text).map(PortRef::Name);
    }
    match text.parse() {
        Ok(number @ 1..) => Ok(PortRef::Number(number)),
        _ => Err(BadField::under(
            path,
            "port",
            format!(
                "{:?} is not a port; write one name, or one number from 1 to 65535",
                brief(&text)
            ),
        )),
    }
}

fn name(path: &str, key: &str, text: String) -> Result<String, BadField> {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'-';
    if text.len() <= 63 && text.bytes().all(is_allowed) {
        return Ok(text);
    }
    Err(BadField::under(
        path,
        key,
        format!(
            "{:?} is not a name; write one in full, with an entry for each",
            brief(&text)
        ),
    ))
}

fn range(path: &str, text: &str) -> Result<IpNet, BadField> {
    let single = || text.parse::<IpAddr>().map(IpNet::from);
    text.parse().or_else(|_| single()).map_err(|_| {
        BadField::under(
            path,
            "cidr",
            format!(
                "{:?} is not an address or a range; write it as in 10.1.0.0/16",
                brief(text)
            ),
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;
    use std::time::Duration;

    fn rules(metadata: Value) -> Result<Rules, BadField> {
        parse("metadata", &metadata, &mut Vec::new())
    }

    #[test]
    fn every_spelling_of_the_settings_reads_the_same() {
        let plain = rules(json!({"maxIdle": "2h", "ignoreHeartbeats": false,
            "ignore": [{"port": 9090, "namespace": "monitoring"}, {"port": "metrics"}, {"cidr": "10.1.2.3/32"}]}));
        let variant = rules(json!({"MaxIdle": 7200, "ignoreheartbeats": " False\n",
            "Ignore": [{"Port": "9090", "namespace": "Monitoring "}, {"port": "Metrics", "cidr": null}, {"CIDR": "10.1.2.3"}]}));
        assert_eq!(plain, variant);

        let plain = plain.unwrap();
        assert_eq!(plain.max_idle, Duration::from_hours(2));
        assert_eq!(plain.ignore[0].port, Some(PortRef::Number(9090)));
        assert!(!plain.ignores_heartbeats && rules(Value::Null).unwrap().ignores_heartbeats);
    }

    #[test]
    fn what_is_ambiguous_is_refused_with_the_field_and_the_fix() {
        let ignoring = |entry| json!({"ignore": [{"port": 1}, entry]});
        for (metadata, message) in [
            (json!({"maxIdle": "1M"}), "metadata.maxIdle \"1M\" is not"),
            (json!({"maxIdle": 0}), "is not a time above 0"),
            (json!({"max_idle": "1h"}), "did you mean maxIdle?"),
            (json!({"ignoreHeartbeats": "no"}), "must be true or false"),
            (json!({"ignore": {"port": 80}}), "ignore must be a list"),
            (ignoring(json!("metrics")), "ignore[1] must be a map"),
            (ignoring(json!({})), "ignore[1] must be a map"),
            (ignoring(json!({"port": 80, "path": "/"})), "ignore[1]"),
            (ignoring(json!({"ports": 80})), "did you mean port?"),
            (ignoring(json!({"port": 70_000})), "is not a port"),
            (ignoring(json!({"port": "80,443"})), "is not a port"),
            (ignoring(json!({"namespace": "kube-*"})), "is not a name"),
            (ignoring(json!({"cidr": "10.1/16"})), "is not an address"),
        ] {
            let error = rules(metadata).unwrap_err().to_string();
            assert!(error.contains(message), "{error}");
        }
    }
}
