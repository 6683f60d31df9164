//! Whether the operator is ready.

use elasti_watch::Watches;
use std::time::Duration;
use tokio::time::sleep;

const NO_CRD: &str = "the ElastiService CRD is not installed; \
    install the Helm chart with crds.install=true, \
    or run `kubectl apply --server-side -f crds/elastiservices.yaml`";

pub(super) fn why_unready(watches: &Watches) -> Option<&'static str> {
    if watches.elasti_services.kind_is_unknown() {
        Some(NO_CRD)
    } else if !watches.is_synced() {
        Some("the watches have not synced")
    } else {
        None
    }
}

/// Waits until it is ready. A missing CRD is logged once.
pub(super) async fn await_ready(watches: &Watches) {
    let mut has_logged = false;
    while let Some(why) = why_unready(watches) {
        if why == NO_CRD && !has_logged {
            tracing::error!("{NO_CRD}");
            has_logged = true;
        }
        sleep(Duration::from_millis(20)).await;
    }
}
