//! The calls that a group's actor makes, a few at a time.

use crate::{
    cluster::{Error, Identity, elasti_service, group},
    group::Inputs,
};
use elasti_core::Lane;
use elasti_crds::{AWAKE_UNTIL, ElastiGroupStatus, ElastiServiceSpec};
use elasti_watch::{ElastiGroup, ElastiService};
use k8s_openapi::jiff::Timestamp;
use std::rc::Rc;

/// One call to the API server.
pub(super) enum Write {
    /// Wake the group after a deploy.
    Wake {
        member: Identity,
        until: Timestamp,
        note: String,
    },
    Status(ElastiGroupStatus),
    CreateMember {
        name: String,
        spec: Box<ElastiServiceSpec>,
    },
    UpdateMember {
        member: Identity,
        spec: Box<ElastiServiceSpec>,
    },
    DeleteMember(Identity),
}

/// What became of some writes.
#[derive(Default)]
pub(super) struct Written {
    /// The group, as a write of its status has left it.
    pub(super) group: Option<Rc<ElastiGroup>>,
    /// Why the first that failed did so.
    pub(super) failure: Option<String>,
}

/// One that fails does not hold up the rest. But the status, which records a deploy as seen, is not
/// written unless the wake for it has been.
pub(super) async fn make(writes: Vec<Write>, identity: Identity, inputs: Rc<Inputs>) -> Written {
    let (api, client) = (&inputs.api, &inputs.api.client);
    let mut written = Written::default();
    let mut owes_wake = false;
    for write in writes {
        let _permit = api
            .lanes
            .acquire(Lane::Routine, identity.key.namespace())
            .await;
        let (object, outcome) = match &write {
            Write::Wake {
                member,
                until,
                note,
            } => {
                let until = Some(format!("{until:.0}"));
                let outcome = elasti_service::annotate(client, member, AWAKE_UNTIL, until)
                    .await
                    .map(drop);
                owes_wake = outcome.is_err();
                if outcome.is_ok() {
                    api.events
                        .normal_for(ElastiGroup::resource(), &identity, "Deployed", note);
                }
                (member.key.name(), outcome)
            }
            Write::Status(_) if owes_wake => continue,
            Write::Status(status) => {
                let outcome = group::write_status(client, &identity, status).await;
                let outcome = outcome.map(|stored| written.group = Some(Rc::new(stored)));
                (identity.key.name(), outcome)
            }
            Write::CreateMember { name, spec } => (
                &**name,
                group::create_member(client, &identity, name, spec).await,
            ),
            Write::UpdateMember { member, spec } => (
                member.key.name(),
                group::update_member(client, member, spec).await,
            ),
            Write::DeleteMember(member) => {
                let outcome = group::delete(client, ElastiService::resource(), member).await;
                (member.key.name(), outcome)
            }
        };
        match outcome {
            // The watch has only to catch up.
            Ok(()) | Err(Error::Conflict | Error::Missing | Error::TermOver) => {}
            Err(error) => {
                written
                    .failure
                    .get_or_insert(format!("cannot write {object}: {error}"));
            }
        }
    }
    written
}
