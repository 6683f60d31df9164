//! Listens to every resolver pod, and passes what each says of a service to that service's actor.

use crate::{
    http::{self, root_cause},
    informer::{Backoff, Feed, Item, Key, Listener, Owner, Pod, Slice, Subscription, Task},
    metrics::METRICS,
};
use elasti_crds::report::{Beat, Report};
use std::{
    cell::{Cell, RefCell},
    collections::{BTreeMap, HashMap},
    net::{IpAddr, SocketAddr},
    rc::Rc,
    time::Duration,
};
use tokio::{
    sync::Notify,
    time::{Instant, sleep, timeout},
};

/// A resolver counts only while its stream beats.
const SILENCE: Duration = Duration::from_secs(5);
/// The longest line.
const LINE_BYTES: usize = 1 << 20;

/// A resolver pod.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Resolver {
    pub(crate) pod: Pod,
    pub(crate) node: Option<Box<str>>,
    pub(crate) addresses: Vec<IpAddr>,
    /// It is ready, heard from and not shutting down.
    pub(crate) usable: bool,
    pub(crate) heard: bool,
}

/// The resolver pods that exist.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Roster {
    pub(crate) resolvers: Vec<Resolver>,
    /// Each has had its chance to be heard. Before that, no slice may be rewritten for lack of one.
    pub(crate) known: bool,
}

/// What one resolver last said of one service.
#[derive(Debug, PartialEq)]
pub(crate) struct Sighting {
    service: Key,
    pub(crate) resolver: Rc<Pod>,
    pub(crate) ports: Box<[u16]>,
    pub(crate) held: bool,
    pub(crate) open: bool,
    pub(crate) last_activity: Option<Instant>,
    pub(crate) reachable: Option<bool>,
}

impl Item for Sighting {
    fn group(&self) -> Option<&Key> {
        Some(&self.service)
    }
}

/// All that is known of the resolvers. Subscribers to `sightings` are also told when the roster changes.
pub(crate) struct Resolvers {
    pub(crate) sightings: Rc<Feed<Sighting>>,
    roster: RefCell<Rc<Roster>>,
    changed: Notify,
    regained: Cell<bool>,
}

/// The state of one resolver's stream.
#[derive(Default)]
struct Link {
    tried: Cell<bool>,
    /// Its latest line, without the services, while it is beating.
    beat: RefCell<Option<Beat>>,
}

impl Listener for Resolvers {
    fn changed(&self, _: &Key) {
        self.changed.notify_one();
    }
}

impl Resolvers {
    pub(crate) fn new() -> Rc<Self> {
        Rc::new(Self {
            sightings: Feed::new(&[]),
            roster: RefCell::default(),
            changed: Notify::new(),
            regained: Cell::new(false),
        })
    }

    pub(crate) fn roster(&self) -> Rc<Roster> {
        self.roster.borrow().clone()
    }

    /// Keeps a stream open to each pod of the resolvers' Service, for ever.
    pub(crate) async fn listen(self: Rc<Self>, slices: Rc<Feed<Slice>>, service: Key, port: u16) {
        let client = http::pod_client()
            .connect_timeout(Duration::from_secs(2))
            .build()
            .expect("its settings are constants");
        let slices = slices.subscribe(service, self.clone());
        let mut links: HashMap<Pod, (Rc<Link>, Task)> = HashMap::new();
        loop {
            let pods = pods(&slices);
            links.retain(|pod, _| pods.contains_key(pod));
            let mut roster = Roster {
                resolvers: Vec::new(),
                known: self.roster().known,
            };
            for (pod, (mut resolver, terminating)) in pods {
                let (link, _) = links.entry(pod).or_insert_with_key(|pod| {
                    let (link, address) = (
                        Rc::<Link>::default(),
                        SocketAddr::new(resolver.addresses[0], port),
                    );
                    (
                        link.clone(),
                        Task::spawn(self.clone().keep(
                            client.clone(),
                            Rc::new(pod.clone()),
                            address,
                            link,
                        )),
                    )
                });
                let beat = link.beat.borrow();
                resolver.heard = beat.is_some();
                resolver.usable = !terminating
                    && beat.as_ref().is_some_and(|beat| {
                        !beat.draining && (resolver.usable || beat.taking_over)
                    });
                roster.resolvers.push(resolver);
            }
            roster.known |=
                slices.health().synced && links.values().all(|(link, _)| link.tried.get());
            // A stream that was lost and regained in the meantime leaves the roster as it was.
            if self.regained.take() || roster != *self.roster() {
                METRICS.resolvers.set(
                    roster
                        .resolvers
                        .iter()
                        .filter(|resolver| resolver.usable)
                        .count() as i64,
                );
                self.roster.replace(Rc::new(roster));
                self.sightings.notify_gently().await;
            }
            self.changed.notified().await;
        }
    }

    async fn keep(
        self: Rc<Self>,
        client: reqwest::Client,
        pod: Rc<Pod>,
        address: SocketAddr,
        link: Rc<Link>,
    ) {
        let mut backoff = Backoff::new(Duration::from_millis(50), Duration::from_secs(1));
        loop {
            let forget = Forget(&self, &pod);
            let Err(error) = self.read(&client, &pod, address, &link).await;
            drop(forget);
            if link.beat.take().is_some() {
                tracing::warn!(resolver = %pod.name, %error, "lost a resolver's stream");
                backoff.failures = 0;
            }
            link.tried.set(true);
            self.changed.notify_one();
            sleep(backoff.next()).await;
        }
    }

    async fn read(
        &self,
        client: &reqwest::Client,
        pod: &Rc<Pod>,
        address: SocketAddr,
        link: &Link,
    ) -> Result<std::convert::Infallible, String> {
        let silent = |_| format!("nothing came for {SILENCE:?}");
        let response = timeout(
            SILENCE,
            client.get(format!("http://{address}/state")).send(),
        )
        .await
        .map_err(silent)?;
        let mut response = response
            .and_then(|it| it.error_for_status())
            .map_err(|error| root_cause(&error))?;
        let mut buffer = Vec::new();
        while buffer.len() < LINE_BYTES {
            let chunk = timeout(SILENCE, response.chunk()).await.map_err(silent)?;
            buffer.extend_from_slice(
                &chunk
                    .map_err(|error| root_cause(&error))?
                    .ok_or("it ended")?,
            );
            while let Some(end) = buffer.iter().position(|&byte| byte == b'\n') {
                let mut beat: Beat =
                    serde_json::from_slice(&buffer[..end]).map_err(|error| error.to_string())?;
                buffer.drain(..=end);
                for report in std::mem::take(&mut beat.services) {
                    // A new stream lists every service, and only those with callers cannot wait for the change of roster.
                    match link.beat.borrow().is_some() || report.held > 0 || report.open > 0 {
                        true => self.record(pod, report),
                        false => self.sightings.quietly(|| self.record(pod, report)),
                    }
                }
                if beat.complete && link.beat.replace(Some(beat.clone())) != Some(beat) {
                    self.regained.set(true);
                    link.tried.set(true);
                    self.changed.notify_one();
                }
                tokio::task::yield_now().await;
            }
        }
        Err("a line was too long".into())
    }

    fn record(&self, resolver: &Rc<Pod>, report: Report) {
        let service = Key::new(&report.namespace, &report.name);
        let key = Key::new(&resolver.uid, service.as_str());
        let sighting =
            (!report.ports.is_empty() || report.held > 0 || report.open > 0).then(|| Sighting {
                service,
                resolver: resolver.clone(),
                ports: report.ports.into(),
                held: report.held > 0,
                open: report.open > 0,
                last_activity: report
                    .idle_millis
                    .and_then(|idle| Instant::now().checked_sub(Duration::from_millis(idle))),
                reachable: report.reachable,
            });
        self.sightings.set(key, sighting);
    }
}

/// Drops what a resolver has said when its stream ends, or its pod goes. The change of roster tells the actors.
struct Forget<'a>(&'a Resolvers, &'a Pod);

impl Drop for Forget<'_> {
    fn drop(&mut self) {
        self.0
            .sightings
            .quietly(|| self.0.sightings.remove_all(&self.1.uid));
    }
}

/// The pods in the Service's slices, usable if Kubernetes has them as ready, each with whether it is terminating.
fn pods(slices: &Subscription<Slice>) -> BTreeMap<Pod, (Resolver, bool)> {
    let mut pods = BTreeMap::new();
    for slice in slices
        .members()
        .iter()
        .filter(|slice| slice.owner == Owner::Kubernetes)
    {
        for endpoint in &slice.endpoints {
            let Some(pod) = endpoint.pod.clone() else {
                continue;
            };
            let (resolver, terminating) = pods.entry(pod).or_insert_with_key(|pod| {
                let (pod, node) = (pod.clone(), endpoint.node.clone());
                (
                    Resolver {
                        pod,
                        node,
                        addresses: Vec::new(),
                        usable: true,
                        heard: false,
                    },
                    false,
                )
            });
            resolver.addresses.push(endpoint.address);
            resolver.addresses.sort();
            resolver.addresses.dedup();
            resolver.usable &= endpoint.ready;
            *terminating |= endpoint.terminating;
        }
    }
    pods
}
