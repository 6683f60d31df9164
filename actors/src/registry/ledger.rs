//! The registry's copy of the ledger, and the calls that keep the stored one in step with it.

use crate::{
    cluster::{
        ApiClient, Error,
        ledger::{self as calls, Head, Stored},
    },
    config::Config,
    runtime::job::Job,
};
use elasti_crds::ledger::{self, Entry};
use elasti_watch::{ChangedKeys, Key, KindWatch, LedgerPage, Listener};
use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
    time::Duration,
};

const RETRY_PAUSE: Duration = Duration::from_secs(2);

pub(super) struct Ledger {
    client: ApiClient,
    /// The operator's own.
    namespace: String,
    listener: Rc<dyn Listener>,
    token_digest: String,
    /// Workloads are being handed back, perhaps in only some namespaces. The others' grants are
    /// then out of view, so the pages are left as they are.
    is_releasing: bool,
    is_read: bool,
    /// Tells when one of its Leases has been deleted.
    watch: KindWatch<LedgerPage>,
    changed: Rc<ChangedKeys>,
    /// The first port of each page that has been read or written.
    stored_pages: BTreeSet<u16>,
    /// The first port of each page that differs from the stored one.
    stale_pages: BTreeSet<u16>,
    /// The cursor that the head should have, and whether that differs from the stored one.
    cursor: Option<u16>,
    is_head_stale: bool,
    call: Option<Job<(Call, Result<Stored, Error>)>>,
    /// Why the latest call failed.
    pub(super) failure: Option<Rc<str>>,
}

#[derive(Clone, Copy)]
enum Call {
    Read,
    Page { first_port: u16 },
    Head { cursor: Option<u16> },
}

/// What has come of a call.
pub(super) enum Progress {
    Read(Stored),
    HeadWritten { cursor: Option<u16> },
}

impl Ledger {
    pub(super) fn new(
        client: ApiClient,
        config: &Config,
        token: &str,
        watch: KindWatch<LedgerPage>,
        listener: Rc<dyn Listener>,
    ) -> Self {
        let changed = ChangedKeys::new(listener.clone());
        watch.feed().subscribe_to_all(&changed);
        Self {
            watch,
            changed,
            stored_pages: BTreeSet::new(),
            client,
            namespace: config.namespace.clone(),
            is_releasing: config.releasing,
            listener,
            token_digest: ledger::token_digest(token),
            is_read: false,
            stale_pages: BTreeSet::new(),
            cursor: None,
            // It has the former leader's token.
            is_head_stale: true,
            call: None,
            failure: None,
        }
    }

    /// Notes that a port has been granted or freed.
    pub(super) fn touch(&mut self, resolver_port: u16) {
        if !self.is_releasing {
            self.stale_pages
                .insert(*ledger::page_range(resolver_port).start());
        }
    }

    pub(super) fn set_cursor(&mut self, cursor: u16) {
        if !self.is_releasing {
            (self.cursor, self.is_head_stale) = (Some(cursor), true);
        }
    }

    /// Has each Lease that someone has deleted written again. One that the watch has yet to show
    /// is at worst written twice.
    fn notice_deletions(&mut self) {
        let (changes, stored) = (self.changed.take(), self.watch.feed());
        if self.is_releasing || !stored.is_synced() {
            return;
        }
        let is_deleted = |name: &str| {
            let key = Key::new(&self.namespace, name);
            (changes.everything || changes.keys.contains(&key)) && stored.get(&key).is_none()
        };
        let pages = self.stored_pages.iter();
        self.stale_pages
            .extend(pages.filter(|port| is_deleted(&ledger::page_of(**port))));
        self.is_head_stale |= is_deleted(ledger::HEAD);
    }

    /// Starts the next call, if one is needed. `entry` tells whom a port is granted to. Returns
    /// whether a call is in flight.
    ///
    /// The head comes last, because writing it declares the pages complete.
    pub(super) fn advance(&mut self, entry: impl Fn(u16) -> Option<Entry>) -> bool {
        if self.call.is_some() {
            return true;
        }
        if self.is_read {
            self.notice_deletions();
        }
        let (call, name, annotations) = if !self.is_read {
            (Call::Read, String::new(), BTreeMap::new())
        } else if let Some(first_port) = self.stale_pages.pop_first() {
            let annotation = |port| Some(entry(port)?.to_annotation(port));
            let annotations = ledger::page_range(first_port)
                .filter_map(annotation)
                .collect();
            (
                Call::Page { first_port },
                ledger::page_of(first_port),
                annotations,
            )
        } else if std::mem::take(&mut self.is_head_stale) {
            let mut annotations =
                BTreeMap::from([(ledger::LEADER_TOKEN.into(), self.token_digest.clone())]);
            annotations.extend(
                self.cursor
                    .map(|port| (ledger::NEXT_PORT.into(), port.to_string())),
            );
            (
                Call::Head {
                    cursor: self.cursor,
                },
                ledger::HEAD.into(),
                annotations,
            )
        } else {
            return false;
        };

        let (client, namespace) = (self.client.clone(), self.namespace.clone());
        let run = async move {
            let outcome = match call {
                Call::Read => calls::read(&client, &namespace).await,
                _ => calls::write(&client, &namespace, &name, annotations)
                    .await
                    .map(|()| Stored::default()),
            };
            if let Err(error) = &outcome {
                tracing::warn!(%error, "cannot keep the ledger of ports; trying again");
                tokio::time::sleep(RETRY_PAUSE).await;
            }
            (call, outcome)
        };
        self.call = Some(Job::spawn(run, &self.listener));
        true
    }

    /// Takes in the call in flight, if it has ended.
    pub(super) fn collect(&mut self) -> Option<Progress> {
        let (call, outcome) = Job::collect(&mut self.call)?;
        let stored = match outcome {
            Ok(stored) => stored,
            Err(error) => {
                match call {
                    Call::Read => {}
                    Call::Page { first_port } => self.touch(first_port),
                    Call::Head { .. } => self.is_head_stale = true,
                }
                let why = format!(
                    "the operator cannot keep its port cursor and grants in Leases: {error}"
                );
                self.failure.get_or_insert(why.into());
                return None;
            }
        };

        self.failure = None;
        match call {
            Call::Read => {
                (self.is_read, self.cursor) = (true, stored.cursor);
                self.is_head_stale &= stored.head == Head::Complete || !self.is_releasing;
                let ports = stored.entries.iter().map(|(port, _)| *port);
                self.stored_pages
                    .extend(ports.map(|port| *ledger::page_range(port).start()));
                Some(Progress::Read(stored))
            }
            Call::Head { cursor } => Some(Progress::HeadWritten { cursor }),
            Call::Page { first_port } => {
                self.stored_pages.insert(first_port);
                None
            }
        }
    }
}
