//! Feeds the core's port allocator, and keeps its cursor in the cluster.

use crate::{
    cluster::{ApiClient, Error, port_cursor},
    config::Config,
    job::Job,
};
use elasti_core::ports::{Allocator, Grant, Request, Shortage};
use elasti_watch::{ElastiService, Feed, Key, Listener, Service};
use std::{collections::BTreeSet, ops::RangeInclusive, rc::Rc, time::Duration};

const RETRY_PAUSE: Duration = Duration::from_secs(2);

pub(super) struct Ports {
    allocator: Allocator<Key>,
    range: RangeInclusive<u16>,
    client: ApiClient,
    /// The operator's own, where the cursor is kept.
    namespace: String,
    listener: Rc<dyn Listener>,
    cursor_is_read: bool,
    cursor_call: Option<Job<Result<CursorCall, Error>>>,
    /// Why the latest such call failed.
    cursor_failure: Option<Rc<str>>,
}

enum CursorCall {
    Read(Option<u16>),
    Written,
}

impl Ports {
    pub(super) fn new(config: &Config, client: ApiClient, listener: Rc<dyn Listener>) -> Self {
        Self {
            allocator: Allocator::new(config.ports.clone()),
            range: config.ports.clone(),
            client,
            namespace: config.namespace.clone(),
            listener,
            cursor_is_read: false,
            cursor_call: None,
            cursor_failure: None,
        }
    }

    /// Adopts the ports that a newly seen ElastiService records, or frees those of one that is
    /// gone.
    pub(super) fn register(&mut self, key: &Key, object: Option<&ElastiService>) {
        let Some(object) = object else {
            return self.allocator.remove(key);
        };
        let recorded = object.status.managed.iter().flat_map(|managed| {
            object.status.ports.iter().map(|port| Grant {
                service: key.sibling(&managed.service),
                name: port.name.as_str().into(),
                port: port.port,
                resolver_port: port.resolver_port,
            })
        });
        self.allocator.register(key, &object.uid, recorded);
    }

    /// Gives each port of these Services a resolver port. Returns why some have none.
    pub(super) fn grant(
        &mut self,
        key: &Key,
        services: &[Key],
        feed: &Feed<Service>,
    ) -> Option<Rc<str>> {
        // Until the Services have been listed, one that is missing may well exist.
        if !feed.health(key.namespace()).synced {
            return None;
        }
        let usable = |name| {
            Some((
                name,
                feed.get(name)
                    .filter(|service| service.unsupported.is_none())?,
            ))
        };
        let found: Vec<_> = services.iter().filter_map(usable).collect();
        let mut requests = Vec::new();
        for (service, object) in &found {
            let ports = object.ports.iter();
            requests.extend(ports.map(|port| Request {
                service: *service,
                name: &port.name,
                port: port.port,
            }));
        }

        match self.allocator.grant(key, &requests).err()? {
            Shortage::Exhausted => {
                let why = format!(
                    "every resolver port from {} to {} is in use; widen the Helm value \
                     elastiResolver.portRange, or give some namespaces an installation of their own",
                    self.range.start(),
                    self.range.end()
                );
                Some(why.into())
            }
            Shortage::Unreserved => {
                self.advance_cursor();
                self.cursor_failure.clone()
            }
        }
    }

    pub(super) fn grants(&self, key: &Key) -> &[Grant<Key>] {
        self.allocator.grants(key)
    }

    /// The ElastiServices that lack a port, if they may get one by asking again.
    pub(super) fn take_retries(&mut self) -> BTreeSet<Key> {
        self.allocator.take_retries()
    }

    /// Reads the stored cursor the first time, and stores a later one after that.
    fn advance_cursor(&mut self) {
        if self.cursor_call.is_some() {
            return;
        }
        let (client, namespace) = (self.client.clone(), self.namespace.clone());
        let next = self
            .cursor_is_read
            .then(|| self.allocator.rotation().reservation());
        let call = async move {
            let outcome = match next {
                Some(cursor) => port_cursor::write(&client, &namespace, cursor)
                    .await
                    .map(|()| CursorCall::Written),
                None => port_cursor::read(&client, &namespace)
                    .await
                    .map(CursorCall::Read),
            };
            if let Err(error) = &outcome {
                tracing::warn!(%error, "cannot keep the port cursor; trying again");
                tokio::time::sleep(RETRY_PAUSE).await;
            }
            outcome
        };
        self.cursor_call = Some(Job::spawn(call, &self.listener));
    }

    /// Takes in the result of the call for the cursor, if it has ended.
    pub(super) fn collect_cursor(&mut self) {
        let Some(outcome) = Job::collect(&mut self.cursor_call) else {
            return;
        };
        self.cursor_failure = None;
        match outcome {
            Ok(CursorCall::Written) => self.allocator.rotation().reserved(),
            Ok(CursorCall::Read(stored)) => {
                self.allocator.rotation().resume(stored);
                self.cursor_is_read = true;
            }
            Err(error) => {
                let why = format!("the operator cannot keep its port cursor in a Lease: {error}");
                self.cursor_failure = Some(why.into());
            }
        }
        self.allocator.allow_retries();
    }
}
