//! What the resolver takes from the operator's ledger: which ports are granted, and who the
//! operator is.
//!
//! The operator never deletes a Lease of the ledger, so a deletion revokes nothing. The resolver
//! goes by the last version that it saw, until the operator has written the Lease again.

use elasti_crds::{MAX_PORTS, PortStatus, ledger};
use elasti_watch::{
    ChangedKeys, ElastiService, Feed, FeedWriter, Key, KindWatch, LedgerPage, Listener, Scope,
};

use std::rc::Rc;

/// The one writer of the resolver's copy of the ledger. The table's task owns it.
pub(crate) struct LedgerFollower {
    watch: KindWatch<LedgerPage>,
    changed: Rc<ChangedKeys>,
    copy: FeedWriter<LedgerPage>,
    head: Key,
}

/// The reading side of that copy.
#[derive(Clone)]
pub(crate) struct Ledger {
    pages: Rc<Feed<LedgerPage>>,
    head: Key,
}

impl LedgerFollower {
    /// Watches the ledger in the operator's namespace, and tells `listener` of each change.
    pub(crate) fn start(scope: &Scope, namespace: &str, listener: Rc<dyn Listener>) -> Self {
        let (watch, changed) = (
            KindWatch::ledger(scope.client.clone(), namespace),
            ChangedKeys::new(listener),
        );
        watch.feed().subscribe_to_all(&changed);
        Self {
            watch,
            changed,
            copy: FeedWriter::new(&[]),
            head: Key::new(namespace, ledger::HEAD),
        }
    }

    pub(crate) fn ledger(&self) -> Ledger {
        Ledger {
            pages: self.copy.feed().clone(),
            head: self.head.clone(),
        }
    }

    /// Whether all of the ledger is in view. The operator writes the head after the pages.
    pub(crate) fn is_complete(&self) -> bool {
        let stored = self.watch.feed();
        stored.is_synced() && stored.get(&self.head).is_some()
    }

    /// Brings the copy up to date. Returns the ElastiServices that have gained or lost a port.
    pub(crate) fn catch_up(&self) -> Vec<Key> {
        let mut affected = Vec::new();
        for key in self.changed.take().keys {
            let Some(new) = self.watch.feed().get(&key) else {
                continue;
            };
            let old = self.copy.feed().get(&key).unwrap_or_default();
            for (one, other) in [(&old, &new), (&new, &old)] {
                let entries = one.entries.iter();
                let differing = entries.filter(|(port, entry)| other.entry(*port) != Some(entry));
                affected
                    .extend(differing.map(|(_, entry)| Key::new(&entry.namespace, &entry.name)));
            }
            self.copy.set(key, Some(LedgerPage::clone(&new)));
        }
        affected
    }
}

impl Ledger {
    /// The ports of one Service in an ElastiService's status that really are its own.
    pub(crate) fn granted_ports(&self, object: &ElastiService, service: &str) -> Vec<PortStatus> {
        let is_granted = |port: &&PortStatus| {
            let name = ledger::page_of(port.resolver_port);
            let page = self.pages.get(&self.head.sibling(&name));
            let entry = page
                .as_ref()
                .and_then(|page| page.entry(port.resolver_port));
            entry.is_some_and(|entry| *entry.uid == *object.uid && *entry.service == *service)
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

    /// Whether a token is the one whose digest the leading operator has put in the ledger.
    pub(crate) fn is_leader(&self, token: &str) -> bool {
        self.pages
            .get(&self.head)
            .is_some_and(|head| head.has_token(token))
    }
}
