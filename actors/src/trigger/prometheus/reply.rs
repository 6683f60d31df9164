//! Reads Prometheus' reply. Anything but one clean number is unknown.

use elasti_core::triggers::Reading;
use elasti_watch::text::brief;
use serde_json::Value;

/// The number in a reply, or why it has none.
///
/// An error repeats only text that is in Prometheus' own format. A tenant chose the address, and
/// must not be able to read other servers' pages through the status.
pub(crate) fn interpret(status: u16, body: &[u8]) -> Result<f64, Reading> {
    let reply: Value = serde_json::from_slice(body).unwrap_or_default();
    let unknown = |reason, message: &str| Err(Reading::unknown(reason, message));
    if let (Some("error"), Some(_), Some(error)) = (
        reply["status"].as_str(),
        reply["errorType"].as_str(),
        reply["error"].as_str(),
    ) {
        return unknown(
            "QueryFailed",
            &format!("Prometheus refused the query: {}", brief(error)),
        );
    }
    if status != 200 || reply["status"] != "success" {
        let advice = match status {
            300..=399 => "redirects are not followed, so give the final address",
            401 | 403 => {
                "check the Authorization header; the default one goes only to servers that the administrator named"
            }
            _ => "check serverAddress and its path prefix",
        };
        return unknown(
            "BadReply",
            &format!("the server answered HTTP {status} with no Prometheus result; {advice}"),
        );
    }
    // VictoriaMetrics says it this way.
    if reply["isPartial"] == true {
        return unknown(
            "PartialResult",
            "the server marked the result as partial; look at its storage nodes",
        );
    }
    // Some versions of Prometheus list harmless notes among the warnings.
    let warnings = reply["warnings"].as_array().into_iter().flatten();
    let mut warnings = warnings.filter_map(Value::as_str);
    if let Some(warning) = warnings.find(|text| !text.starts_with("PromQL info:")) {
        return unknown(
            "PartialResult",
            &format!("the result may be incomplete: {}", brief(warning)),
        );
    }
    let result = &reply["data"]["result"];
    let sample = match (
        reply["data"]["resultType"].as_str(),
        result.as_array().map(Vec::as_slice),
    ) {
        (Some("scalar"), _) => result,
        (Some("vector"), Some([series])) => &series["value"],
        (Some("vector"), Some([])) => {
            return unknown(
                "EmptyResult",
                "the query matched no series; if that means idle, end it with `or vector(0)`",
            );
        }
        (Some("vector"), Some(_)) => {
            return unknown(
                "SeveralSeries",
                "the query gave several series; combine them with sum() or max()",
            );
        }
        _ => &Value::Null,
    };
    match sample[1].as_str().and_then(|text| text.parse::<f64>().ok()) {
        Some(value) if value.is_finite() => Ok(value),
        Some(value) => unknown(
            "NotANumber",
            &format!("the query gave {value}; look for a division by zero"),
        ),
        None => unknown(
            "NotANumber",
            "the query gave a range, text or histogram; make it return one number, as sum(rate(…)) does",
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use elasti_core::Verdict;
    use serde_json::json;

    fn reply(type_: &str, result: Value) -> Value {
        json!({"status": "success", "data": {"resultType": type_, "result": result}})
    }

    fn sample(value: &str) -> Value {
        json!({"metric": {}, "value": [1.5, value]})
    }

    #[test]
    fn one_sample_or_a_scalar_is_a_number() {
        let mut noted = reply("vector", json!([sample("0.25")]));
        noted["warnings"] = json!(["PromQL info: metric might not be a counter"]);
        noted["isPartial"] = json!(false);
        for reply in [
            noted,
            reply("vector", json!([sample("0.25")])),
            reply("scalar", json!([1.5, "0.25"])),
        ] {
            assert_eq!(interpret(200, reply.to_string().as_bytes()), Ok(0.25));
        }
    }

    #[test]
    fn everything_else_is_unknown() {
        let mut warned = reply("vector", json!([sample("0")]));
        warned["warnings"] = json!(["PromQL info: a note", "a store is down"]);
        let mut partial = reply("vector", json!([sample("0")]));
        partial["isPartial"] = json!(true);
        for (status, reply, reason) in [
            (200, reply("vector", json!([])), "EmptyResult"),
            (
                200,
                reply("vector", json!([sample("0"), sample("0")])),
                "SeveralSeries",
            ),
            (200, reply("vector", json!([sample("NaN")])), "NotANumber"),
            (200, reply("vector", json!([sample("-Inf")])), "NotANumber"),
            (
                200,
                reply("matrix", json!([{"values": [[1, "0"]]}])),
                "NotANumber",
            ),
            (200, reply("string", json!([1, "0"])), "NotANumber"),
            (200, warned, "PartialResult"),
            (200, partial, "PartialResult"),
            (503, reply("vector", json!([sample("0")])), "BadReply"),
            (
                400,
                json!({"status": "error", "errorType": "bad_data", "error": "parse error"}),
                "QueryFailed",
            ),
            (200, json!({"error": "hunter2"}), "BadReply"),
        ] {
            let reading = interpret(status, reply.to_string().as_bytes()).unwrap_err();
            assert_eq!(
                (reading.verdict, reading.reason),
                (Verdict::Unknown, reason),
                "{reply}"
            );
            assert!(!reading.message.contains("hunter2"));
        }
    }
}
