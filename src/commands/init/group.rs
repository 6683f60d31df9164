//! `elasti init --group`: writes an ElastiGroup, and says what would sleep and what would not.

use crate::commands::{
    error::Error,
    output::{Format, plain},
    safe_defaults::TriggerFlags,
    session::Session,
};
use elasti_actors::{Preview, preview_group};
use elasti_crds::{ElastiGroupSpec, GroupMember, Trigger, conditions::READY};
use elasti_watch::Key;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde_json::{Value, json};
use std::time::Duration;
use tokio::time::timeout;

const DEADLINE: Duration = Duration::from_secs(30);
/// The reasons of a group that could not work. Any other is about members that do not exist yet.
const PROBLEMS: [&str; 4] = [
    "NoEntrance",
    "EntranceNotFound",
    "OverLimit",
    "ProtectedNamespace",
];

pub(super) async fn run(
    session: Session,
    name: &str,
    entrances: Vec<String>,
    triggers: &TriggerFlags,
    format: Format,
) -> Result<(), Error> {
    let has_agent = session.has_agent(&triggers.elasti_namespace).await;
    let Session { client, namespace } = session;
    let named = triggers.trigger.map(|trigger| Trigger {
        type_: trigger.into(),
        metadata: Value::Null,
    });
    let spec = ElastiGroupSpec {
        entrances,
        triggers: Vec::from_iter(named),
        cooldown_period: Some(IntOrString::String("30m".into())),
        ..ElastiGroupSpec::default()
    };
    let key = Key::new(&namespace, name);
    let preview = timeout(
        DEADLINE,
        preview_group(client, &key, spec.clone(), has_agent),
    )
    .await;
    let Preview {
        status,
        unseen_kinds,
    } = preview.map_err(|_| {
        Error::Failed(format!(
            "cannot list the Services and ElastiServices of namespace {namespace}; \
             check the context and your permissions, and that Elasti is installed"
        ))
    })?;

    format.print(&json!({
        "apiVersion": "elasti.truefoundry.com/v1alpha1",
        "kind": "ElastiGroup",
        "metadata": {"name": name, "namespace": namespace},
        "spec": spec,
    }));
    for GroupMember {
        kind,
        name,
        entrance,
        left_out,
        ..
    } in &status.members
    {
        match left_out {
            Some(why) => eprintln!("{kind} {name} would not sleep: {}", plain(why)),
            None if *entrance => eprintln!("{kind} {name} would sleep, and is an entrance"),
            None => eprintln!("{kind} {name} would sleep"),
        }
    }
    eprintln!(
        "warning: whatever else a member keeps only in memory or in an emptyDir is lost at each sleep"
    );
    if !unseen_kinds.is_empty() {
        eprintln!(
            "warning: you may not list {}, so the operator may find more",
            unseen_kinds.join(", ")
        );
    }
    if !has_agent && spec.triggers.is_empty() {
        eprintln!("warning: {}", triggers.no_trigger_warning());
    }
    match status
        .condition(READY)
        .filter(|condition| PROBLEMS.contains(&condition.reason.as_str()))
    {
        Some(problem) if problem.reason == PROBLEMS[0] => Err(Error::Unmet(format!(
            "{}, as --entrance does",
            problem.message
        ))),
        Some(problem) => Err(Error::Unmet(problem.message.clone())),
        None => Ok(()),
    }
}
