//! `valueLocation`: finds one number in a page of Prometheus text, or in JSON.

use serde_json::Value;

const MAX_LOCATION_BYTES: usize = 512;
/// Parsed JSON can take 30 times the room of its text.
const MAX_JSON_BYTES: usize = 256 << 10;

/// The same text may name a gauge or a path, so the reply decides which it is.
#[derive(Debug)]
pub(super) struct Location(String);

#[derive(Debug, PartialEq, thiserror::Error)]
#[error(
    "must name the value, in at most {MAX_LOCATION_BYTES} bytes: a gauge such as jobs_running{{queue=\"mail\"}}, \
     or a path in JSON such as queue.length"
)]
pub(super) struct BadLocation;

/// The wording follows "the reply". It never quotes that, since it may hold a secret.
#[derive(Debug, PartialEq, thiserror::Error)]
pub(super) enum NoValue {
    #[error("is JSON of over {} KiB", MAX_JSON_BYTES >> 10)]
    TooLarge,
    #[error("begins as JSON, but is none")]
    BrokenJson,
    #[error("has no such value")]
    Missing,
    #[error("has something other than a number there")]
    NotANumber,
}

impl Location {
    pub(super) fn parse(text: &str) -> Result<Self, BadLocation> {
        match text.len() {
            1..=MAX_LOCATION_BYTES => Ok(Self(text.into())),
            _ => Err(BadLocation),
        }
    }

    pub(super) fn find(&self, reply: &[u8]) -> Result<f64, NoValue> {
        let reply = String::from_utf8_lossy(reply);
        let reply = reply.trim_start_matches('\u{feff}').trim_start();
        let value = match reply.starts_with(['{', '[']) {
            true if reply.len() > MAX_JSON_BYTES => Err(NoValue::TooLarge),
            true => in_json(
                &serde_json::from_str(reply).or(Err(NoValue::BrokenJson))?,
                &self.0,
            ),
            false => in_metrics(reply, &self.0),
        };
        Some(value?)
            .filter(|value| value.is_finite())
            .ok_or(NoValue::NotANumber)
    }
}

/// The sum of the series that have a name, and the labels that are given with it.
fn in_metrics(page: &str, location: &str) -> Result<f64, NoValue> {
    let (name, wanted) = location.split_once('{').unwrap_or((location, ""));
    let wanted = wanted
        .trim_end_matches('}')
        .split(',')
        .filter_map(|label| label.split_once('='));
    let wanted: Vec<_> = wanted
        .map(|(label, value)| format!(",{}=\"{}\"", label.trim(), unquoted(value)))
        .collect();

    let value_of = |line: &str| {
        let rest = line.strip_prefix(name.trim())?;
        let (labels, rest) = match rest.strip_prefix('{') {
            Some(labelled) => labelled.rsplit_once('}')?,
            None => ("", rest.strip_prefix([' ', '\t'])?),
        };
        let labels = format!(",{labels}");
        let value = rest
            .split_whitespace()
            .next()
            .and_then(|text| text.parse::<f64>().ok());
        wanted
            .iter()
            .all(|label| labels.contains(label))
            .then_some(value.ok_or(NoValue::NotANumber))
    };
    let mut values = page.lines().filter_map(value_of).peekable();
    values.peek().ok_or(NoValue::Missing)?;
    values.sum()
}

/// Follows keys and indices that are joined by dots. A last `#` counts a list, and `#(key=="value")#`
/// counts the entries that have that value. The notation is from GJSON, whose `|#` may follow.
fn in_json(json: &Value, path: &str) -> Result<f64, NoValue> {
    let (path, count) = path
        .split_once('#')
        .map_or((path, None), |(path, count)| (path, Some(count)));
    let found = descend(json, path).ok_or(NoValue::Missing)?;
    let Some(count) = count else {
        let number = match found {
            Value::Bool(is_true) => Some(u8::from(*is_true).into()),
            Value::String(text) => text.trim().parse().ok(),
            other => other.as_f64(),
        };
        return number.ok_or(NoValue::NotANumber);
    };

    let entries = found.as_array().ok_or(NoValue::Missing)?;
    if count.is_empty() {
        return Ok(entries.len() as f64);
    }
    let condition = count
        .trim_end_matches(['#', '|'])
        .strip_prefix('(')
        .and_then(|rest| rest.strip_suffix(')'));
    let (key, wanted) = condition
        .and_then(|condition| condition.split_once("=="))
        .ok_or(NoValue::Missing)?;
    // A misspelt key must not pass for "none is busy".
    let values: Vec<_> = entries
        .iter()
        .filter_map(|entry| descend(entry, key))
        .collect();
    if values.is_empty() && !entries.is_empty() {
        return Err(NoValue::Missing);
    }
    let matches = values
        .iter()
        .filter(|value| unquoted(&value.to_string()) == unquoted(wanted));
    Ok(matches.count() as f64)
}

fn descend<'a>(json: &'a Value, path: &str) -> Option<&'a Value> {
    let mut keys = path.split('.').map(str::trim).filter(|key| !key.is_empty());
    keys.try_fold(json, |json, key| {
        json.get(key)
            .or_else(|| json.get(key.parse::<usize>().ok()?))
    })
}

fn unquoted(text: &str) -> &str {
    text.trim().trim_matches(['"', '\''])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn find(location: &str, reply: &str) -> Result<f64, NoValue> {
        Location::parse(location).unwrap().find(reply.as_bytes())
    }

    #[test]
    fn a_gauge_is_the_sum_of_the_series_that_match() {
        let page = "# HELP vllm:num_requests_running Requests in a batch.\r\n\
                    vllm:num_requests_running{engine=\"0\",model_name=\"a } b\"} 2.0\r\n\
                    vllm:num_requests_running{engine=\"1\",model_name=\"c\"} 1e0 1700000000\r\n\
                    vllm:num_requests_running_total 99\nplain 0\nbroken NaN\n";
        for (location, value) in [
            ("vllm:num_requests_running", Ok(3.0)),
            ("vllm:num_requests_running{engine=\"0\"}", Ok(2.0)),
            (
                "vllm:num_requests_running { model_name = 'c', engine=1 }",
                Ok(1.0),
            ),
            (
                "vllm:num_requests_running{name=\"c\"}",
                Err(NoValue::Missing),
            ),
            ("vllm:num_requests", Err(NoValue::Missing)),
            ("plain", Ok(0.0)),
            ("broken", Err(NoValue::NotANumber)),
        ] {
            assert_eq!(find(location, page), value, "{location}");
        }
    }

    #[test]
    fn a_path_leads_to_a_number_or_counts_a_list() {
        let status = "\u{feff} {\"queue\": {\"length\": 4, \"text\": \"2.5\", \"busy\": true, \"jobs\": [7, 8], \"name\": \"mail\"}}";
        let kernels = r#"[{"execution_state": "busy", "connections": 0}, {"execution_state": "idle", "connections": 0}]"#;
        for (location, reply, value) in [
            ("queue.length", status, Ok(4.0)),
            ("queue.text", status, Ok(2.5)),
            ("queue.busy", status, Ok(1.0)),
            ("queue.jobs.1", status, Ok(8.0)),
            ("queue.jobs.#", status, Ok(2.0)),
            ("queue.name", status, Err(NoValue::NotANumber)),
            ("queue.size", status, Err(NoValue::Missing)),
            ("#(execution_state==\"busy\")#", kernels, Ok(1.0)),
            ("#(execution_state == 'busy')#|#", kernels, Ok(1.0)),
            ("#(connections==0)#", kernels, Ok(2.0)),
            ("#(execution_state==\"busy\")#", "[]", Ok(0.0)),
            ("#(state==\"busy\")#", kernels, Err(NoValue::Missing)),
            ("#(connections>0)#", kernels, Err(NoValue::Missing)),
            ("a", "{\"a\": 1", Err(NoValue::BrokenJson)),
            ("a", &"[".repeat(100_000), Err(NoValue::BrokenJson)),
            ("a", &"[".repeat(300_000), Err(NoValue::TooLarge)),
        ] {
            assert_eq!(find(location, reply), value, "{location}");
        }
    }
}
