//! The setting that would keep a caller from ending each sleep.

use elasti_crds::{LastWake, report::RequestSummary};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

/// A caller who has ended this many sleeps in a row early is taken for a machine.
const EARLY_WAKES: i32 = 2;

/// A part of a spec, if the last wake's caller keeps coming back.
pub(super) fn rule_for(wake: &LastWake) -> Option<Value> {
    if wake.early_wakes? < EARLY_WAKES {
        return None;
    }
    let Some((method, path)) = wake
        .request
        .as_deref()
        .and_then(|request| request.split_once(' '))
    else {
        return Some(json!({"wake": {"ignore": {"ports": [wake.port.as_ref()?]}}}));
    };

    let is_whole = |text: &&str| !text.ends_with(RequestSummary::CUT);
    let path = percent_decode_str(Some(path).filter(is_whole)?).decode_utf8_lossy();
    let mut rule = json!({"method": method, "path": {"type": "Exact", "value": path}, "response": {"body": "ok"}});
    // People may ask for the same path, and must still wake it.
    if let Some(agent) = wake.user_agent.as_deref().filter(is_whole) {
        rule["headers"] = json!([{"name": "User-Agent", "value": agent}]);
    }
    Some(json!({"probeResponse": [rule]}))
}
