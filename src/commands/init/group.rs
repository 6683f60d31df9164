//! `elasti init --group`: writes an ElastiGroup, and says what would sleep and what would not.

use crate::commands::{
    error::Error,
    output::{Format, plain},
    safe_defaults::TriggerFlags,
    session::Session,
};
use elasti_actors::{AgentConfig, Config, Preview, Recipe, preview_group};
use elasti_core::interception::ResolverPlacement;
use elasti_crds::{ElastiGroupSpec, GroupMember, Trigger, conditions::READY};
use elasti_watch::Key;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde_json::{Value, json};
use std::time::Duration;
use tokio::time::timeout;

const DEADLINE: Duration = Duration::from_secs(30);
/// The chart's ConfigMap with the settings that decide what a group takes.
const SETTINGS: &str = "elasti-groups";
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
    let config = installed_config(&session, &triggers.home.elasti_namespace).await;
    let has_agent = config.agent.is_some();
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
    let preview = timeout(DEADLINE, preview_group(client, &key, spec.clone(), &config)).await;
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
        elasti_service,
        ..
    } in &status.members
    {
        match left_out {
            Some(why) if elasti_service.is_some() => eprintln!(
                "{kind} {name} would not sleep: {}; it would doze",
                plain(why)
            ),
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

/// The installation's settings, as far as they decide what a group takes.
async fn installed_config(session: &Session, elasti_namespace: &str) -> Config {
    let mut config = Config::new(elasti_namespace);
    // No agent is called, so only that there are some matters.
    let agents = AgentConfig {
        service: Key::new(elasti_namespace, ""),
        port: 0,
    };
    config.agent = session.has_agent(elasti_namespace).await.then_some(agents);
    let Some(settings) = session.config_map(elasti_namespace, SETTINGS).await else {
        eprintln!(
            "warning: ConfigMap {elasti_namespace}/{SETTINGS} cannot be read, so no sleep recipe is known; \
             check --elasti-namespace, and the Helm value global.settingsReaders"
        );
        return config;
    };
    let setting = |name: &str| settings.get(name).map_or("", String::as_str);
    config.recipes = Recipe::parse_all(setting("sleepRecipes")).unwrap_or_default();
    config.cron_jobs = setting("cronJobs") == "true";
    if setting("resolversOnEveryNode") == "true" {
        config.resolver_placement = ResolverPlacement::EveryNode;
    }
    config
}
