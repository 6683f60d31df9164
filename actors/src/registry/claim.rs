//! What an ElastiService lays claim to.

use crate::{assignment::ClaimedObject, spec::names::named_by};
use elasti_core::claims::Claim;
use elasti_crds::{MAX_STAND_INS, Managed, StandIn};
use elasti_watch::{ElastiService, Key};

pub(super) fn claim(key: &Key, object: &ElastiService) -> Claim<ClaimedObject> {
    let objects = |managed: Option<&Managed>, stand_ins: &[StandIn]| {
        let Some(managed) = managed else {
            return Box::default();
        };
        let target = &managed.scale_target_ref;
        let workload = ClaimedObject {
            kind: target.kind.as_str().into(),
            key: key.sibling(&target.name),
        };
        let stand_ins = stand_ins.iter().take(MAX_STAND_INS);
        let services = managed
            .services()
            .chain(stand_ins.map(|stand_in| stand_in.name.as_str()))
            .map(|name| ClaimedObject::service(key.sibling(name)));
        services.chain([workload]).collect()
    };
    let named = object
        .spec
        .as_ref()
        .ok()
        .filter(|_| !object.deleting)
        .map(named_by);
    Claim {
        uid: object.uid.clone(),
        created: object.created,
        wants: objects(named.as_ref(), &[]),
        holds: objects(object.status.managed.as_ref(), &object.status.stand_ins),
    }
}
