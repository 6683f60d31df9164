//! `elasti run`: prints the one object that makes an image a service that scales to zero.

use super::{
    error::Error,
    output::Format,
    safe_defaults::{TriggerFlags, keep_data},
    session::Session,
};
use crate::connect::ClusterFlags;
use clap::{Args, builder::NonEmptyStringValueParser, value_parser};
use elasti_watch::storage_of;
use serde_json::json;

#[derive(Args)]
pub struct Flags {
    /// The name of the ElastiService, the Deployment and the Service
    #[arg(value_parser = service_name)]
    name: String,
    /// The container's image
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    image: String,
    /// The port on which it listens, which is the Service's too
    #[arg(long, required = true, value_delimiter = ',', value_parser = value_parser!(u16).range(1..))]
    port: Vec<u16>,
    /// The manifest's format
    #[arg(short, long, default_value = "yaml")]
    output: Format,
    #[command(flatten)]
    triggers: TriggerFlags,
    /// The container's arguments
    #[arg(last = true)]
    arguments: Vec<String>,
}

/// A Service's name is the strictest of the three.
fn service_name(text: &str) -> Result<String, &'static str> {
    let is_allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    let is_valid = text.len() <= 63
        && text.bytes().all(is_allowed)
        && text.starts_with(|first: char| first.is_ascii_lowercase())
        && !text.ends_with('-');
    is_valid
        .then(|| text.into())
        .ok_or("write up to 63 lower-case letters, digits and dashes, beginning with a letter")
}

/// The command needs no cluster, but without one it cannot see the agent.
pub async fn run(cluster: &ClusterFlags, flags: Flags) -> Result<(), Error> {
    let session = Session::open(cluster).await.ok();
    let trigger = flags.triggers.choose(session.as_ref()).await;
    let name = flags.name;
    let ports = flags.port.iter().map(|port| json!({"containerPort": port}));
    let mut container =
        json!({"name": name, "image": flags.image.trim(), "ports": Vec::from_iter(ports)});
    if !flags.arguments.is_empty() {
        container["args"] = json!(flags.arguments);
    }
    let mut metadata = json!({"name": name});
    if let Some(namespace) = &cluster.namespace {
        metadata["namespace"] = json!(namespace);
    }

    let mut spec = json!({
        "service": name,
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": name},
        "template": {"spec": {"containers": [container]}},
    });
    match trigger {
        Some(trigger) => spec["triggers"] = json!([{"type": trigger}]),
        None => eprintln!("warning: {}", flags.triggers.no_trigger_warning()),
    }
    let risk = storage_of(&spec).risk([]);
    if let Some(warning) = keep_data(&mut spec, format_args!("Deployment {name}"), risk) {
        eprintln!("warning: {warning}");
    }
    flags.output.print(&json!({
        "apiVersion": "elasti.truefoundry.com/v1alpha1",
        "kind": "ElastiService",
        "metadata": metadata,
        "spec": spec,
    }));
    Ok(())
}
