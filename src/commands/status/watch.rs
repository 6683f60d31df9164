//! `elasti status --watch`: prints each change.

use super::{Listed, Replicas, Selection, summarise};
use crate::commands::{output::plain, session::Session, summary::Summary};
use elasti_crds::Phase;
use futures_util::StreamExt;
use kube::{
    Api,
    runtime::{WatchStreamExt, watcher},
};
use std::{collections::HashMap, pin::pin, time::Duration};

/// The part of a row whose change is worth a new line. The rest changes with time alone.
#[derive(Clone, PartialEq)]
struct Headline {
    phase: Option<Phase>,
    replicas: Option<i32>,
    ready: bool,
    reason: String,
}

impl Headline {
    fn of(row: &Summary) -> Self {
        Self {
            phase: row.phase,
            replicas: row.replicas,
            ready: row.ready,
            reason: row.reason.clone(),
        }
    }
}

/// Prints each row that differs from the one last printed for its ElastiService.
pub(super) async fn follow(
    session: &Session,
    api: Api<Listed>,
    selection: &Selection<'_>,
    printed: &[&Summary],
    print: impl Fn(&Summary),
) {
    let key = |row: &Summary| format!("{}/{}", row.namespace, row.name);
    let mut latest: HashMap<_, _> = printed
        .iter()
        .map(|row| (key(row), Headline::of(row)))
        .collect();

    let config = watcher::Config {
        field_selector: selection.field_selector(),
        ..watcher::Config::default()
    };
    let mut changes = pin!(watcher(api, config).applied_objects());
    while let Some(change) = changes.next().await {
        match change {
            Ok(object) if !selection.includes(&object) => {}
            Ok(object) => {
                let row = summarise(session, &object, Replicas::Read).await;
                if latest.insert(key(&row), Headline::of(&row)) != Some(Headline::of(&row)) {
                    print(&row);
                }
            }
            Err(error) => {
                eprintln!("warning: {}; trying again", plain(&error.to_string()));
                tokio::time::sleep(Duration::from_secs(3)).await;
            }
        }
    }
}
