//! Puts the parts together, and takes the resolver from its start to its end.

use crate::{
    admission::Budget,
    config::Config,
    kubeelasti,
    ledger::LedgerFollower,
    lifecycle::Lifecycle,
    metrics,
    outbox::CurrentOutbox,
    probes::ProbeClient,
    report::Reporter,
    routing::{route::RouteParts, table::Table},
    shutdown,
};
use elasti_watch::{FeedWriter, PodLookups, Scope, Watches};
use std::{net::IpAddr, rc::Rc, time::Duration};
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep},
};

/// A resolver whose watches have started.
pub struct Resolver {
    table: Table,
    watches: Watches,
    budget: Rc<Budget>,
    lifecycle: watch::Sender<Lifecycle>,
    reporter: Reporter,
    own_addresses: Vec<IpAddr>,
}

impl Resolver {
    /// Starts the watches. No port is opened until [`Resolver::run`] is called.
    pub fn start(scope: &Scope, config: Config) -> Self {
        metrics::register();
        let watches = Watches::start_for_routing(scope);
        let budget = Rc::new(Budget::new(&config, scope.cache.clone()));
        let has_mail = Rc::new(Notify::new());
        let follower = LedgerFollower::start(scope, &config.operator_namespace, has_mail.clone());
        let ledger = follower.ledger();
        let lifecycle = watch::Sender::new(Lifecycle {
            taking_over: true,
            ..Lifecycle::default()
        });
        let statuses = FeedWriter::new(&[]);
        let reporter = Reporter {
            routes: statuses.feed().clone(),
            ledger: ledger.clone(),
            budget: budget.clone(),
            outbox: Rc::<CurrentOutbox>::default(),
            lifecycle: lifecycle.subscribe(),
        };

        let own_addresses = config.own_addresses.clone();
        let parts = RouteParts {
            config,
            ledger,
            pod_lookups: PodLookups::new(scope.client.clone(), watches.services.clone()),
            watches: watches.clone(),
            budget: budget.clone(),
            outbox: reporter.outbox.clone(),
            lifecycle: lifecycle.subscribe(),
            probe_client: ProbeClient::new(),
        };
        Self {
            table: Table::new(parts, statuses, follower, has_mail),
            watches,
            budget,
            lifecycle,
            reporter,
            own_addresses,
        }
    }

    /// What the admin port needs.
    pub fn reporter(&self) -> Reporter {
        self.reporter.clone()
    }

    /// Serves until `stop` completes, and after that until nobody is left to serve.
    ///
    /// The table runs in the caller's task, so a panic in it ends the process. A table that started
    /// again by itself would not know the callers that are being held.
    pub async fn run(self, stop: impl Future<Output = ()>) {
        let Self {
            mut table,
            watches,
            budget,
            lifecycle,
            reporter,
            own_addresses,
        } = self;
        let announce = |change: fn(&mut Lifecycle)| {
            lifecycle.send_modify(change);
            reporter.outbox.flush();
        };

        let serve = async {
            while !(watches.is_synced() && table.ledger.is_complete()) {
                sleep(Duration::from_millis(20)).await;
            }
            table.catch_up().await;
            announce(|lifecycle| lifecycle.synced = true);
            let take_over = async {
                kubeelasti::await_takeover(&watches).await;
                announce(|lifecycle| lifecycle.taking_over = false);
            };
            tokio::join!(table.run(), take_over);
        };
        let shut_down = async {
            stop.await;
            tracing::info!("draining");
            announce(|lifecycle| lifecycle.draining = true);
            let on_unlisted = || announce(|lifecycle| lifecycle.unlisted_at = Some(Instant::now()));
            shutdown::drain(&watches.slices, &own_addresses, &budget, on_unlisted).await;
            tracing::info!("drained");
        };
        tokio::select! {
            () = serve => {}
            () = shut_down => {}
        }
    }
}
