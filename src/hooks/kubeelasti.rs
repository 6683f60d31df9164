//! `elasti takeover`: stops KubeElasti's operator before an upgrade replaces it. Left running, it
//! would point its slices at our resolvers, on a port that they do not listen on.

use crate::{
    connect::ClusterFlags,
    fatal::Fatal,
    installation::{Flags, Installation},
};

pub async fn take_over(cluster: &ClusterFlags, flags: Flags) -> Result<(), Fatal> {
    let installation = Installation::find(cluster, &flags).await?;
    if installation.deployment.is_none() || installation.is_ours() {
        eprintln!(
            "No KubeElasti operator is running as Deployment {}.",
            installation.name
        );
        return Ok(());
    }
    installation.stop_operator().await
}
