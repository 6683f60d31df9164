//! `elasti takeover`: stops KubeElasti's operator before an upgrade replaces it. Left running, it
//! would point its slices at our resolvers, on a port that they do not listen on.

use crate::{
    connect::ClusterFlags,
    fatal::Fatal,
    installation::{Flags, Installation},
};

pub async fn take_over(cluster: &ClusterFlags, flags: Flags) -> Result<(), Fatal> {
    let installation = Installation::find(cluster, &flags).await?;
    // Both charts give the Deployment the same name, but only our program has subcommands.
    let is_ours = installation
        .arguments()
        .first()
        .is_some_and(|first| first == "operator");
    if installation.deployment.is_none() || is_ours {
        eprintln!(
            "No KubeElasti operator is running as Deployment {}.",
            installation.name
        );
        return Ok(());
    }
    installation.stop_operator().await
}
