//! The kinds that may come before a name on the command line, as in `deploy/web`.

pub(super) const ELASTI_SERVICE: &str = "ElastiService";
pub(super) const ELASTI_GROUP: &str = "ElastiGroup";
pub(super) const SERVICE: &str = "Service";

const SHORT_NAMES: [(&str, &[&str]); 7] = [
    (ELASTI_SERVICE, &["els"]),
    (ELASTI_GROUP, &["elg", "group", "groups"]),
    (SERVICE, &["svc"]),
    ("Deployment", &["deploy"]),
    ("StatefulSet", &["sts"]),
    ("CronJob", &["cj"]),
    ("Rollout", &["ro"]),
];

/// Whether kubectl would take a word for a kind: `deploy`, `Deployments` and `deployment.apps` all name Deployment.
pub(super) fn names_kind(word: &str, kind: &str) -> bool {
    let word = word.split('.').next().unwrap_or_default().to_lowercase();
    let is_short_name =
        |(long, short): &(&str, &[&str])| *long == kind && short.contains(&word.as_str());
    let kind_word = kind.to_lowercase();
    word == kind_word
        || word.strip_suffix('s') == Some(&kind_word)
        || SHORT_NAMES.iter().any(is_short_name)
}
