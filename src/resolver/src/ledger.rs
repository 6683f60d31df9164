//! What the resolver takes from the operator's ledger: which ports are granted, and who the
//! operator is.

use elasti_crds::{MAX_PORTS, PortStatus, ledger};
use elasti_watch::{ElastiService, Fault, Feed, Key, KindWatch, LedgerPage, Slice};
use std::{net::IpAddr, rc::Rc};

pub(crate) struct Ledger {
    watch: KindWatch<LedgerPage>,
    /// The Service that selects the operators. The ledger is in its namespace.
    operator_service: Key,
    slices: Rc<Feed<Slice>>,
}

impl Ledger {
    pub(crate) fn new(
        watch: KindWatch<LedgerPage>,
        operator_service: Key,
        slices: Rc<Feed<Slice>>,
    ) -> Self {
        Self {
            watch,
            operator_service,
            slices,
        }
    }

    pub(crate) fn pages(&self) -> &Rc<Feed<LedgerPage>> {
        self.watch.feed()
    }

    /// Under the RBAC of 0.2.0 it cannot be read, and counts as empty.
    pub(crate) fn is_synced(&self) -> bool {
        let health = self.pages().health(self.operator_service.namespace());
        health.synced || health.fault == Some(Fault::Forbidden)
    }

    /// There is none while an operator of 0.2.0 has the last word.
    fn head(&self) -> Option<Rc<LedgerPage>> {
        self.page(ledger::HEAD)
    }

    fn page(&self, name: &str) -> Option<Rc<LedgerPage>> {
        self.pages().get(&self.operator_service.sibling(name))
    }

    /// The ports of one Service in an ElastiService's status that really are its own.
    pub(crate) fn granted_ports(&self, object: &ElastiService, service: &str) -> Vec<PortStatus> {
        let has_ledger = self.head().is_some();
        let is_granted = |port: &&PortStatus| {
            let page = self.page(&ledger::page_of(port.resolver_port));
            let entry = page
                .as_ref()
                .and_then(|page| page.entry(port.resolver_port));
            !has_ledger
                || entry
                    .is_some_and(|entry| *entry.uid == *object.uid && *entry.service == *service)
        };
        object
            .status
            .ports
            .iter()
            .take(MAX_PORTS)
            .filter(|port| object.status.service_of(port) == Some(service))
            .filter(is_granted)
            .cloned()
            .collect()
    }

    /// Whether a request comes from an operator.
    ///
    /// The leader shows a token whose digest it has put in the ledger. An operator of 0.2.0 has
    /// none, and is known by its pod's address. A sidecar hides that, so until a later operator has
    /// led, anyone is let in.
    pub(crate) fn is_operator(&self, peer: IpAddr, token: Option<&str>) -> bool {
        let slices = self.slices.members(&self.operator_service);
        let mut operators = slices.iter().flat_map(|slice| &slice.endpoints);
        operators.any(|pod| pod.address == peer.to_canonical())
            || match self.head() {
                Some(head) => token
                    .is_some_and(|token| head.leader_token == Some(ledger::token_digest(token))),
                None => self.is_synced(),
            }
    }
}
