//! The roster's actor. It keeps a stream open to each resolver pod, and publishes what they say.

use super::{
    published::{Publisher, Resolver, Roster, ServiceReport},
    stream::{Dialer, StreamEvent},
};
use crate::{
    metrics::METRICS,
    runtime::{
        clock::Clock,
        job::Job,
        mailbox::{Changed, notifier},
    },
};
use actix::{Actor, AsyncContext, Context, Handler};
use elasti_crds::report::{Beat, Report};
use elasti_watch::{Feed, Key, Listener, PodRef, Slice, Subscription, task::Task};
use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
    rc::Rc,
};

pub(super) struct RosterActor {
    publisher: Rc<Publisher>,
    /// The slices of the Service that selects the resolvers.
    slices: Subscription<Slice>,
    dialer: Dialer,
    clock: Clock,
    listener: Rc<dyn Listener>,
    members: BTreeMap<PodRef, Member>,
    /// Tells every service actor, a few at a time, that the roster has changed.
    announcement: Option<Job<()>>,
    /// Something has changed since the last announcement began.
    has_news: bool,
}

struct Member {
    pod: Rc<PodRef>,
    listing: Listing,
    stream: StreamState,
    _reader: Task,
}

/// A resolver pod, as Kubernetes lists it.
#[derive(Default)]
struct Listing {
    node: Option<Box<str>>,
    addresses: BTreeSet<IpAddr>,
    unready: bool,
    terminating: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum StreamState {
    /// The first attempt to read it has not ended.
    Untried,
    Broken,
    /// The resolver has reported on every ElastiService, and this is what its latest line said.
    Complete {
        draining: bool,
        taking_over: bool,
    },
}

impl RosterActor {
    /// The actor, as a future that ends only if it fails.
    pub(super) fn run(
        publisher: Rc<Publisher>,
        slices: &Rc<Feed<Slice>>,
        service: Key,
        dialer: Dialer,
        clock: Clock,
    ) -> impl Future<Output = ()> + use<> {
        let context = Context::new();
        let listener = notifier(context.address(), "roster");
        listener.changed();
        let actor = Self {
            clock,
            publisher,
            slices: slices.subscribe(service, listener.clone()),
            dialer,
            listener,
            members: BTreeMap::new(),
            announcement: None,
            has_news: false,
        };
        // What an earlier run published is out of date. Until this one knows better, the roster is
        // unknown, and no actor changes a slice or begins a sleep.
        actor.publisher.roster.send_replace(Rc::default());
        actor.forget_reports(|_| true);
        context.into_future(actor)
    }

    /// Adds and removes members, so that they are the pods in the Service's slices.
    fn follow_pods(&mut self, context: &Context<Self>) {
        let listings = listings(&self.slices.members());
        let gone: Vec<_> = self
            .members
            .extract_if(.., |pod, _| !listings.contains_key(pod))
            .collect();
        for (pod, _) in gone {
            self.forget_reports(|resolver| *resolver == pod);
        }

        for (pod, listing) in listings {
            if let Some(member) = self.members.get_mut(&pod) {
                member.listing = listing;
            } else if let Some(&address) = listing.addresses.first() {
                let roster = context.address().recipient();
                let member = Member {
                    pod: Rc::new(pod.clone()),
                    listing,
                    stream: StreamState::Untried,
                    _reader: self.dialer.start_reader(pod.clone(), address, roster),
                };
                self.members.insert(pod, member);
            }
        }
    }

    /// The actors are not told here. The change of roster that follows tells them.
    fn forget_reports(&self, from: impl Fn(&PodRef) -> bool) {
        for (key, report) in self.publisher.reports.feed().all() {
            if from(&report.resolver) {
                self.publisher.reports.set_quietly(key, None);
            }
        }
    }

    fn record(&self, member: &Member, report: Report) {
        let elasti_service = Key::new(&report.namespace, &report.name);
        let key = Key::new(&member.pod.uid, elasti_service.as_str());
        let has_callers = report.held > 0 || report.open > 0;
        let item = (has_callers || !report.ports.is_empty())
            .then(|| ServiceReport::new(member.pod.clone(), report, &self.clock));

        // A new stream starts by listing every ElastiService. Only those with callers cannot wait
        // for the announcement that follows.
        if has_callers || member.is_connected() {
            self.publisher.reports.set(key, item);
        } else {
            self.publisher.reports.set_quietly(key, item);
        }
    }

    /// Publishes the roster, and announces it if it has changed.
    fn publish(&mut self) {
        let all_tried = self
            .members
            .values()
            .all(|member| member.stream != StreamState::Untried);
        let published = self.publisher.roster.borrow().clone();
        let roster = Roster {
            resolvers: self.members.values().map(Member::describe).collect(),
            known: published.known || (self.slices.health().synced && all_tried),
        };
        if roster != *published {
            METRICS.resolvers.set(
                roster
                    .resolvers
                    .iter()
                    .filter(|resolver| resolver.usable)
                    .count() as i64,
            );
            self.publisher.roster.send_replace(Rc::new(roster));
            self.has_news = true;
        }

        Job::collect(&mut self.announcement);
        if self.has_news && self.announcement.is_none() {
            self.has_news = false;
            let reports = self.publisher.reports.feed().clone();
            let announce = async move { reports.notify_all_gradually().await };
            self.announcement = Some(Job::spawn(announce, &self.listener));
        }
    }
}

impl Member {
    fn is_connected(&self) -> bool {
        matches!(self.stream, StreamState::Complete { .. })
    }

    fn describe(&self) -> Resolver {
        let listing = &self.listing;
        let usable = match self.stream {
            // While it is taking over from KubeElasti, a resolver works but does not say it is
            // ready.
            StreamState::Complete {
                draining,
                taking_over,
            } => !draining && !listing.terminating && (!listing.unready || taking_over),
            StreamState::Untried | StreamState::Broken => false,
        };
        Resolver {
            pod: PodRef::clone(&self.pod),
            node: listing.node.clone(),
            addresses: listing.addresses.iter().copied().collect(),
            connected: self.is_connected(),
            usable,
        }
    }
}

/// The pods in a Service's slices. A dual-stack pod is in two of them.
fn listings(slices: &[Rc<Slice>]) -> BTreeMap<PodRef, Listing> {
    let mut listings = BTreeMap::<PodRef, Listing>::new();
    let slices = slices.iter().filter(|slice| slice.lists_pods());
    for endpoint in slices.flat_map(|slice| &slice.endpoints) {
        let Some(pod) = endpoint.pod.clone() else {
            continue;
        };
        let listing = listings.entry(pod).or_default();
        listing.node.clone_from(&endpoint.node);
        listing.addresses.insert(endpoint.address);
        listing.unready |= !endpoint.ready;
        listing.terminating |= endpoint.terminating;
    }
    listings
}

impl Actor for RosterActor {
    type Context = Context<Self>;
}

impl Handler<Changed> for RosterActor {
    type Result = ();

    fn handle(&mut self, message: Changed, context: &mut Context<Self>) {
        let _timer = message.acknowledge();
        self.follow_pods(context);
        self.publish();
    }
}

impl Handler<StreamEvent> for RosterActor {
    type Result = ();

    fn handle(&mut self, StreamEvent { resolver, beat }: StreamEvent, _: &mut Context<Self>) {
        #[cfg(test)]
        crate::test_hooks::may_panic("roster");
        let Some(member) = self.members.get(&resolver) else {
            return;
        };
        let stream = match beat {
            Some(Beat {
                complete,
                draining,
                taking_over,
                services,
            }) => {
                for report in services {
                    self.record(member, report);
                }
                if complete {
                    StreamState::Complete {
                        draining,
                        taking_over,
                    }
                } else {
                    member.stream
                }
            }
            None => {
                self.forget_reports(|reporter| *reporter == resolver);
                StreamState::Broken
            }
        };

        if let Some(member) = self
            .members
            .get_mut(&resolver)
            .filter(|member| member.stream != stream)
        {
            member.stream = stream;
            self.publish();
        }
    }
}
