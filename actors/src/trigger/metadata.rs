//! Reads a trigger's schemaless metadata, as people write it.

use super::address;
use elasti_crds::BadField;
use elasti_watch::text::brief;
use reqwest::{
    Url,
    header::{HeaderMap, HeaderName, HeaderValue},
};
use serde_json::Value;

const KEYS: [&str; 6] = [
    "query",
    "threshold",
    "serverAddress",
    "uptimeFilter",
    "uptimeCheck",
    "headers",
];

pub(super) const DEFAULT_UPTIME_FILTER: &str = r#"container="prometheus""#;
/// In bytes a second.
const DEFAULT_TRAFFIC_THRESHOLD: f64 = 100.0;

/// A Prometheus trigger.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct PrometheusTrigger {
    pub(crate) query: String,
    pub(crate) threshold: f64,
    pub(crate) server: Option<Url>,
    /// The label matchers of the uptime check, unless it is off.
    pub(crate) uptime_filter: Option<String>,
    pub(crate) headers: HeaderMap,
}

impl PrometheusTrigger {
    /// Errors and warnings begin with `path`, the place of the metadata in the object.
    pub(crate) fn parse(
        path: &str,
        metadata: &Value,
        warnings: &mut Vec<String>,
    ) -> Result<Self, BadField> {
        let [
            query,
            limit,
            server,
            uptime_filter,
            uptime_check,
            header_map,
        ] = settings(path, metadata, KEYS, warnings)?;

        let query = text(path, "query", query)?.ok_or_else(|| {
            BadField::under(
                path,
                "query",
                "is missing; give PromQL that returns one number",
            )
        })?;
        let threshold = match text(path, "threshold", limit)? {
            Some(text) => threshold(path, &text)?,
            None => {
                warnings.push(format!(
                    "{path}.threshold is missing and so 0, which no count or rate is below; set it"
                ));
                0.0
            }
        };
        if limit.is_some() && threshold <= 0.0 {
            warnings.push(format!(
                "{path}.threshold is {threshold}, which no count or rate is below, so it is always busy; \
                 use a small number, as in 0.01"
            ));
        }
        let server = text(path, "serverAddress", server)?.map(|text| address::parse(&text));

        let filter = text(path, "uptimeFilter", uptime_filter)?;
        let filter = filter.as_deref().unwrap_or(DEFAULT_UPTIME_FILTER);
        let without_braces = filter
            .strip_prefix('{')
            .and_then(|inner| inner.strip_suffix('}'));
        let checks_uptime = switch(path, "uptimeCheck", uptime_check)?.unwrap_or(true);
        let uptime_filter = checks_uptime.then(|| without_braces.unwrap_or(filter).to_owned());

        Ok(Self {
            query,
            threshold,
            server: server
                .transpose()
                .map_err(|error| BadField::under(path, "serverAddress", error))?,
            uptime_filter,
            headers: headers(path, header_map)?,
        })
    }
}

/// The threshold of a traffic trigger.
pub(crate) fn traffic_threshold(
    path: &str,
    metadata: &Value,
    warnings: &mut Vec<String>,
) -> Result<f64, BadField> {
    let [value] = settings(path, metadata, ["threshold"], warnings)?;
    let number = text(path, "threshold", value)?
        .map_or(Ok(DEFAULT_TRAFFIC_THRESHOLD), |text| threshold(path, &text))?;
    if number > 0.0 {
        Ok(number)
    } else {
        Err(BadField::under(
            path,
            "threshold",
            "must be above 0, or nothing could be below it",
        ))
    }
}

/// The value of each of `keys`, in any letter case.
pub(super) fn settings<'a, const N: usize>(
    path: &str,
    metadata: &'a Value,
    keys: [&str; N],
    warnings: &mut Vec<String>,
) -> Result<[Option<&'a Value>; N], BadField> {
    if !(metadata.is_object() || metadata.is_null()) {
        warnings.push(format!(
            "{path} is ignored, as it is not a map; write it with no dash, as in `metadata: {{threshold: 20}}`"
        ));
    }

    let mut values = [None; N];
    for (key, value) in metadata
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(_, value)| !value.is_null())
    {
        let key = brief(key);
        let distance =
            |known: &str| strsim::damerau_levenshtein(&key.to_lowercase(), &known.to_lowercase());
        let (index, nearest) = keys
            .into_iter()
            .enumerate()
            .min_by_key(|(_, known)| distance(known))
            .unwrap_or_default();
        match distance(nearest) {
            0 if values[index].replace(value).is_some() => {
                return Err(BadField::new(
                    path,
                    format!("has {nearest} twice; remove one"),
                ));
            }
            0 => {}
            1 | 2 => {
                return Err(BadField::under(
                    path,
                    &key,
                    format!("is not a setting; did you mean {nearest}?"),
                ));
            }
            // KubeElasti ignores what it does not know, so manifests that have such keys must keep
            // working.
            _ => warnings.push(format!(
                "{path}.{key} is ignored; the settings are {}",
                keys.join(", ")
            )),
        }
    }
    Ok(values)
}

pub(super) fn text(
    path: &str,
    key: &str,
    value: Option<&Value>,
) -> Result<Option<String>, BadField> {
    match value {
        None => Ok(None),
        Some(Value::String(text)) => {
            Ok(Some(text.trim().to_owned()).filter(|text| !text.is_empty()))
        }
        Some(value @ (Value::Number(_) | Value::Bool(_))) => Ok(Some(value.to_string())),
        Some(_) => Err(BadField::under(
            path,
            key,
            "is a list or map; write it as quoted text",
        )),
    }
}

pub(super) fn switch(
    path: &str,
    key: &str,
    value: Option<&Value>,
) -> Result<Option<bool>, BadField> {
    let parsed = text(path, key, value)?.map(|text| text.to_lowercase().parse());
    let error = |_| BadField::under(path, key, "must be true or false");
    parsed.transpose().map_err(error)
}

pub(super) fn threshold(path: &str, text: &str) -> Result<f64, BadField> {
    let advice = "write it with a decimal point and no unit, as in 0.5";
    let number = text.parse().ok().filter(|number: &f64| number.is_finite());
    number.ok_or_else(|| {
        BadField::under(
            path,
            "threshold",
            format!("{:?} is not a number; {advice}", brief(text)),
        )
    })
}

/// Never repeats a value, which may be a credential.
pub(super) fn headers(path: &str, value: Option<&Value>) -> Result<HeaderMap, BadField> {
    let bad = |problem: &str| BadField::under(path, "headers", problem);
    let Some(value) = value else {
        return Ok(HeaderMap::new());
    };
    let header = |(name, value): (&String, &Value)| {
        let text = match value {
            Value::String(text) => Some(text.trim().to_owned()),
            Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
            _ => None,
        };
        let name = HeaderName::try_from(name.trim()).map_err(|_| {
            bad("has a name with a space or colon in it; write each as `Name: value`")
        })?;
        let mut value = text
            .and_then(|text| HeaderValue::try_from(text).ok())
            .ok_or_else(|| {
                bad(&format!(
                    "has a value for {name} that is not one line of text"
                ))
            })?;
        value.set_sensitive(true);
        Ok((name, value))
    };
    value
        .as_object()
        .filter(|map| map.len() <= 64)
        .ok_or_else(|| bad("must be a map of at most 64 names and values"))?
        .iter()
        .map(header)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn parse(metadata: Value) -> Result<PrometheusTrigger, BadField> {
        PrometheusTrigger::parse("metadata", &metadata, &mut Vec::new())
    }

    #[test]
    fn every_spelling_of_one_trigger_reads_the_same() {
        let plain =
            parse(json!({"query": "up", "threshold": "0.5", "serverAddress": "http://prom:9090"}))
                .unwrap();
        assert_eq!(
            (plain.threshold, plain.uptime_filter.as_deref()),
            (0.5, Some(r#"container="prometheus""#))
        );
        for variant in [
            json!({"query": "up\n", "threshold": 0.5, "serverAddress": "http://prom:9090/\n"}),
            json!({"Query": "up\r\n", "threshold": " .5 ", "serveraddress": "prom:9090", "headers": null}),
            json!({"query": "up", "threshold": "5e-1", "ServerAddress": "HTTP://prom:9090//", "uptimeCheck": "True",
                "uptimeFilter": "{container=\"prometheus\"}"}),
        ] {
            assert_eq!(parse(variant.clone()).unwrap(), plain, "{variant}");
        }
    }

    #[test]
    fn what_is_ambiguous_is_refused_with_the_field_and_the_fix() {
        for (metadata, message) in [
            (
                json!({"query": "up", "threshold": "0,5"}),
                "metadata.threshold \"0,5\" is not a number; write it with a decimal point",
            ),
            (
                json!({"query": "up", "threshold": "NaN"}),
                "is not a number",
            ),
            (
                json!({"query": "up", "treshold": 1}),
                "metadata.treshold is not a setting; did you mean threshold?",
            ),
            (
                json!({"query": "up", "server_address": "x"}),
                "did you mean serverAddress?",
            ),
            (json!({"query": "up", "Query": "down"}), "has query twice"),
            (
                json!({"query": {"job": "a"}}),
                "metadata.query is a list or map",
            ),
            (json!("up"), "metadata.query is missing"),
            (
                json!({"query": "up", "serverAddress": "ftp://prom"}),
                "metadata.serverAddress",
            ),
        ] {
            let error = parse(metadata).unwrap_err().to_string();
            assert!(error.contains(message), "{error}");
        }
    }

    #[test]
    fn a_list_for_the_settings_and_a_threshold_of_zero_are_warned_of() {
        let mut warnings = Vec::new();
        let threshold = traffic_threshold("m", &json!([{"threshold": 20}]), &mut warnings);
        assert_eq!(threshold, Ok(DEFAULT_TRAFFIC_THRESHOLD));
        let zero = json!({"query": "up", "threshold": "0"});
        PrometheusTrigger::parse("m", &zero, &mut warnings).unwrap();
        assert!(warnings[0].starts_with("m is ignored"), "{warnings:?}");
        assert!(warnings[1].contains("always busy"), "{warnings:?}");
    }

    #[test]
    fn a_foreign_key_only_warns_and_a_bad_header_is_not_repeated() {
        let mut warnings = Vec::new();
        PrometheusTrigger::parse(
            "m",
            &json!({"query": "up", "threshold": 1, "metricName": "x"}),
            &mut warnings,
        )
        .unwrap();
        assert!(warnings[0].starts_with("m.metricName is ignored"));
        let error = parse(json!({"query": "up", "headers": {"Authorization": "hunter2\nx"}}))
            .unwrap_err()
            .to_string();
        assert!(
            error.contains("authorization") && !error.contains("hunter2"),
            "{error}"
        );
    }
}
