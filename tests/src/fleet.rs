//! Workloads under traffic, and what must be true of them after any fault.

use crate::{
    Connections::*,
    callers::Loss,
    faults::{Fault, inflict},
    lab::OPERATOR,
    *,
};

/// How long kube-proxy may go on sending new connections to a resolver that has been killed.
const KILLED_RESOLVER_IS_ROUTED_TO: Duration = Duration::from_secs(10);

struct Called {
    app: App,
    traffic: Traffic,
}

pub struct Fleet {
    /// It keeps sleeping and waking under one kept-alive connection.
    kept: Called,
    /// Its callers come at any point of its cycle.
    seldom: Called,
    /// It never sleeps, so its callers never meet a resolver.
    busy: Called,
    /// It sleeps until a caller comes in the middle of a fault.
    sleeper: App,
}

impl Fleet {
    pub async fn start(lab: &Lab) -> Self {
        let called = async |name, query, connections, pause_millis| {
            let app = lab.app(name).graceful().query(query).awake().await;
            let traffic = Traffic::start(&app, connections, pause_millis);
            Called { app, traffic }
        };
        let (kept, seldom, busy, sleeper) = tokio::join!(
            called("kept", "vector(0)", KeptAlive, 50..150),
            called("seldom", "vector(0)", NewEachTime, 3000..12_000),
            called("busy", "vector(1)", NewEachTime, 50..150),
            lab.app("sleeper").asleep()
        );
        Self {
            kept,
            seldom,
            busy,
            sleeper,
        }
    }

    /// Asserts that a caller who comes during the faults is answered, that no other is lost, and
    /// that sleeping and waking work afterwards.
    pub async fn suffer(&mut self, lab: &Lab, faults: &[Fault]) {
        eprintln!("{} {faults:?}", node::now());
        let (began, mut struck, mut caller) = (Instant::now(), Instant::now(), None);
        let call = async {
            struck = Instant::now();
            sleep(millis(300)).await;
            caller = Some(self.sleeper.ask_later());
        };
        inflict(faults, lab, Box::pin(call)).await;
        // Until a slice can be written, nothing can take a killed resolver out of it.
        let writable_at = match faults.iter().any(|fault| fault.stops_writes()) {
            true => Instant::now(),
            false => struck,
        };
        lab.healthy().await;

        let mut losses = Vec::from_iter(caller.unwrap().outcome().await.err());
        for Called { app, traffic } in [&mut self.kept, &mut self.seldom, &mut self.busy] {
            app.says("Ready", "Managed").await;
            losses.extend(traffic.take_losses().await);
        }
        // Only a connection to the killed process may fail. It fails at once, and without an answer.
        let met_killed_resolver = |loss: &Loss| {
            faults.contains(&Fault::KillResolver)
                && loss.app != self.busy.app.name
                && loss.status == 0
                && (began..writable_at + KILLED_RESOLVER_IS_ROUTED_TO).contains(&loss.ended)
        };
        losses.retain(|loss| !met_killed_resolver(loss));
        assert!(
            losses.is_empty(),
            "{faults:?} at {struck:?} lost requests: {losses:#?}"
        );
        let busy = self.busy.app.api.get("Deployment", "busy").await;
        assert_eq!(
            busy["metadata"]["generation"], 1,
            "{faults:?} scaled a busy workload"
        );

        self.sleeper.ask().await;
        tokio::join!(self.sleeper.put_to_sleep(), self.kept.app.has_replicas(0));
        let metrics = lab.scrape(OPERATOR, "/metrics").await;
        assert_eq!(net::metric(&metrics, "elasti_actor_restarts_total"), 0.0);
    }

    /// Asserts that nothing was lost after the last fault either.
    pub async fn finish(self) {
        for called in [self.kept, self.seldom, self.busy] {
            called.traffic.finish().await;
        }
    }
}
