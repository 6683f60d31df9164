//! Saves the counters that the agent has read of one pod, for the core's tests to replay.

use crate::{lab::AGENT, *};
use std::{collections::HashMap, fmt::Write, fs};

/// The Helm value `global.logLevel` with which the agent logs them.
pub const LOG_LEVEL: &str = "info,counters=trace";
const FOLDER: &str = "actors/core/src/tests/connections/recordings";

/// Rewrites the recording of a name, if `RECORD` is set.
pub fn save(name: &str, pod: &Value) {
    if std::env::var_os("RECORD").is_none() {
        return;
    }
    let key = format!(
        "{}/{}",
        text(&pod["metadata"]["namespace"]),
        text(&pod["metadata"]["name"])
    );
    let log = agent_log();
    let entries = log.lines().filter(|line| line.contains(&key));
    let entries =
        entries.filter_map(|line| serde_json::from_str::<Value>(&line[line.find('{')?..]).ok());
    let lines = entries
        .filter(|entry| entry["target"] == "counters")
        .map(|entry| text(&entry["message"]));

    let has_exec_probe = pod["spec"]["containers"][0]["readinessProbe"]["exec"].is_object();
    let head = format!(
        "0 pod {} {}\n",
        text(&pod["status"]["podIP"]),
        u8::from(has_exec_probe)
    );
    fs::write(
        node::project(&format!("{FOLDER}/{name}.txt")),
        head + &shorten(lines),
    )
    .unwrap();
}

fn agent_log() -> String {
    let logs = format!("{}/log/node-pods", std::env::var("CLUSTER_DIR").unwrap());
    let pods = fs::read_dir(logs).unwrap().flatten().map(|pod| pod.path());
    let agents = pods.filter(|pod| pod.to_string_lossy().contains(AGENT));
    let mut files =
        Vec::from_iter(agents.flat_map(|pod| fs::read_dir(pod.join("agent")).unwrap().flatten()));
    files.sort_by_key(|file| file.metadata().unwrap().modified().unwrap());
    files
        .iter()
        .map(|file| fs::read_to_string(file.path()).unwrap())
        .collect()
}

/// Counts the times from a minute before the first line, and leaves out each listener and socket that
/// is as it was in the sample before.
fn shorten(lines: impl Iterator<Item = String>) -> String {
    let (mut recording, mut start, mut latest) = (String::new(), None, HashMap::new());
    for line in lines {
        let mut words: Vec<String> = line.split(' ').map(Into::into).collect();
        let start = *start.get_or_insert(words[0].parse::<u64>().unwrap() - 60_000);
        let (kind, count) = (words[1].clone(), words.len());
        let is_socket = kind == "open" || kind == "close";
        let times = [0, count - 2, count - 1];
        for index in &times[..if is_socket { 3 } else { 1 }] {
            words[*index] = words[*index]
                .parse::<u64>()
                .unwrap()
                .saturating_sub(start)
                .to_string();
        }

        let state = words[2..if is_socket { count - 2 } else { count }].join(" ");
        let is_repeated = (kind == "open" || kind == "listen")
            && latest.insert((kind, words[2].clone()), state.clone()) == Some(state);
        if !is_repeated {
            writeln!(recording, "{}", words.join(" ")).unwrap();
        }
    }
    recording
}
