//! Workloads under traffic, and what must be true of them after any fault.

use crate::{
    Connections::*,
    callers::Loss,
    faults::{Fault, inflict},
    group::Group,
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
    resting: Option<Resting>,
}

/// A group and a dozing pod. The node agent's sight decides when they rest.
struct Resting {
    group: Group,
    entrance: App,
    /// It has two replicas.
    inner: App,
    dozer: App,
    dozers_pod: Value,
}

impl Resting {
    const FULL_CPU: &str = "100m";

    async fn start(lab: &Lab) -> Self {
        let member = |name| lab.app(name).graceful().in_group();
        let (mut entrance, mut inner) = (member("entrance"), member("inner"));
        let dozer = lab.app("dozer").dozy(Self::FULL_CPU, "64Mi").awake();
        let (dozer, (), ()) = tokio::join!(dozer, entrance.serving(), inner.serving());
        inner.scale(2).await;
        lab.apply("CronJob", "report", app::idle_cron_job()).await;
        let labels = json!({"part-of": "group"});
        for (kind, name) in [
            ("Deployment", "entrance"),
            ("Deployment", "inner"),
            ("CronJob", "report"),
        ] {
            lab.patch(kind, name, json!({"metadata": {"labels": labels}}))
                .await;
        }
        let spec = json!({"selector": {"matchLabels": labels}, "entrances": ["entrance"], "cooldownPeriod": 10});
        let group = Group::create(lab, spec).await;
        let dozers_pod = dozer.dozes().await["metadata"]["uid"].take();
        Self {
            group,
            entrance,
            inner,
            dozer,
            dozers_pod,
        }
    }

    /// Asserts that the group still sleeps, and wakes whole. It is left awake, so the next fault
    /// may come at any point of its cycle.
    async fn group_cycles(&self) {
        self.group.all_reach(3, "Asleep").await;
        self.entrance.sleeps().await;
        let is_resumed =
            async || self.group.0.get("CronJob", "report").await["spec"]["suspend"] == false;
        tokio::join!(
            self.entrance.ask(),
            self.inner.has_replicas(2),
            until("the CronJob to be resumed", is_resumed)
        );
    }

    /// Asserts that the same pod still dozes, and gets its owner's request back.
    async fn dozer_cycles(&self) {
        self.dozer.dozes().await;
        // Requests of one size could be taken for a heartbeat.
        let url = self
            .dozer
            .url(&format!("/?{}", "x".repeat(fastrand::usize(..2000))));
        net::seen(net::client(false).get(url)).await;
        let pod = self.dozer.holds("cpu", |cpu| cpu == Self::FULL_CPU).await;
        assert_eq!(pod["metadata"]["uid"], self.dozers_pod);
        assert_eq!(pod["status"]["containerStatuses"][0]["restartCount"], 0);
    }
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
            resting: None,
        }
    }

    /// The same, with a group and a dozing pod that are also called in each fault.
    pub async fn with_group_and_dozer(lab: &Lab) -> Self {
        let (fleet, resting) = tokio::join!(Self::start(lab), Resting::start(lab));
        Self {
            resting: Some(resting),
            ..fleet
        }
    }

    /// Asserts that a caller who comes during the faults is answered, that no other is lost, and
    /// that sleeping and waking work afterwards.
    pub async fn suffer(&mut self, lab: &Lab, faults: &[Fault]) {
        eprintln!("{} {faults:?}", node::now());
        let (began, mut struck, mut callers) = (Instant::now(), Instant::now(), Vec::new());
        let call = async {
            struck = Instant::now();
            sleep(millis(300)).await;
            callers.push(self.sleeper.ask_later());
            if let Some(Resting { inner, dozer, .. }) = &self.resting {
                callers.extend([inner.ask_later(), dozer.ask_later()]);
            }
        };
        inflict(faults, lab, Box::pin(call)).await;
        // Until a slice can be written, nothing can take a killed resolver out of it.
        let writable_at = match faults.iter().any(|fault| fault.stops_writes()) {
            true => Instant::now(),
            false => struck,
        };
        lab.healthy().await;

        let mut losses = Vec::new();
        for caller in callers {
            losses.extend(caller.outcome().await.err());
        }
        for Called { app, traffic } in [&mut self.kept, &mut self.seldom, &mut self.busy] {
            app.says("Ready", "Managed").await;
            losses.extend(traffic.take_losses().await);
        }
        // Only a connection to the killed process may fail. It fails at once, and without an answer.
        let met_killed_resolver = |loss: &Loss| {
            faults.contains(&Fault::KillResolver)
                && !["busy", "dozer"].contains(&loss.app.as_str())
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
        if let Some(resting) = &self.resting {
            tokio::join!(resting.group_cycles(), resting.dozer_cycles());
        }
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
