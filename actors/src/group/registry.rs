//! The group registry. It keeps one actor running for each ElastiGroup, and the survey for as long
//! as there is any. It tells the actors of a namespace when anything in that changes.

use super::{
    Inputs,
    actor::{GroupActor, Parts},
    kinds::Kinds,
    view::NamespaceIndex,
};
use crate::{
    cluster::Identity,
    runtime::{
        mailbox::{Changed, notifier},
        supervisor::Supervisor,
    },
};
use actix::{Actor, AsyncContext, Context, Handler};
use elasti_watch::{
    ChangedKeys, Feed, FeedWriter, Item, Key, Listener, Scope, survey::Survey, task::LONGEST_PAUSE,
};
use std::{
    collections::{BTreeSet, HashMap},
    rc::Rc,
};

pub(super) struct GroupRegistry {
    inputs: Rc<Inputs>,
    scope: Scope,
    kinds: Rc<Kinds>,
    group_changes: Rc<ChangedKeys>,
    /// The survey exists while any group does.
    survey: Option<RunningSurvey>,
    indices: FeedWriter<NamespaceIndex>,
    supervisor: Supervisor,
    listener: Rc<dyn Listener>,
}

/// The survey, and what has changed in it and in the main feeds.
struct RunningSurvey {
    watches: Rc<Survey>,
    changes: Rc<ChangedKeys>,
    elasti_service_changes: Rc<ChangedKeys>,
    service_changes: Rc<ChangedKeys>,
}

/// The indices that are being changed, by the key of each.
type Edits = HashMap<Key, NamespaceIndex>;

impl GroupRegistry {
    /// The actor, as a future that ends only if it fails.
    pub(super) fn run(
        inputs: Rc<Inputs>,
        scope: Scope,
        kinds: Rc<Kinds>,
    ) -> impl Future<Output = ()> {
        let context = Context::new();
        let listener = notifier(context.address(), "groups");
        let group_changes = ChangedKeys::new(listener.clone());
        inputs.groups.subscribe_to_all(&group_changes);
        context.into_future(Self {
            inputs,
            scope,
            kinds,
            group_changes,
            survey: None,
            indices: FeedWriter::new(&[]),
            supervisor: Supervisor::new("ElastiGroup", LONGEST_PAUSE),
            listener,
        })
    }

    fn survey(&mut self) -> Rc<Survey> {
        let start = || {
            let mailbox = || ChangedKeys::new(self.listener.clone());
            let survey = RunningSurvey {
                watches: Rc::new(self.kinds.start_survey(&self.scope)),
                changes: mailbox(),
                elasti_service_changes: mailbox(),
                service_changes: mailbox(),
            };
            let main = &self.inputs.watches;
            survey.watches.subscribe(&survey.changes);
            main.elasti_services
                .subscribe_to_all(&survey.elasti_service_changes);
            main.services.subscribe_to_all(&survey.service_changes);
            survey
        };
        self.survey.get_or_insert_with(start).watches.clone()
    }

    /// Works towards having one actor for the group that now has this name, or none if none has.
    fn reconcile(&mut self, key: &Key) {
        let Some(group) = self.inputs.groups.get(key) else {
            return self.supervisor.stop(key);
        };
        let identity = Identity {
            key: key.clone(),
            uid: group.uid.clone(),
        };
        if self.supervisor.runs(&identity) {
            return;
        }
        let parts = Parts {
            survey: self.survey(),
            inputs: self.inputs.clone(),
            kinds: self.kinds.clone(),
            indices: self.indices.feed().clone(),
        };
        self.supervisor.start(identity, move |identity| {
            GroupActor::run(parts.clone(), identity)
        });
    }

    /// The index of a key's namespace, to be changed. There is none if that has no group.
    fn edit<'a>(&self, edits: &'a mut Edits, key: &Key) -> Option<&'a mut NamespaceIndex> {
        let key = key.sibling("");
        if !edits.contains_key(&key) {
            let published = self.indices.feed().get(&key)?;
            edits.insert(key.clone(), NamespaceIndex::clone(&published));
        }
        edits.get_mut(&key)
    }

    fn follow_groups(&mut self, edits: &mut Edits) {
        let inputs = self.inputs.clone();
        let (groups, main) = (&inputs.groups, &inputs.watches);
        let mut changes = self.group_changes.take();
        if changes.everything {
            changes
                .keys
                .extend(groups.all().into_iter().map(|(key, _)| key));
        }

        let mut new = Edits::new();
        for key in &changes.keys {
            self.reconcile(key);
            let index = match self.edit(edits, key) {
                Some(index) => index,
                None => new.entry(key.sibling("")).or_default(),
            };
            follow(&mut index.groups, key, groups);
        }
        if !new.is_empty() {
            NamespaceIndex::fill(&mut new, main);
            edits.extend(new);
        }
    }

    fn follow_namespaces(&self, survey: &RunningSurvey, edits: &mut Edits) {
        let main = &self.inputs.watches;
        let changes = [
            &survey.elasti_service_changes,
            &survey.service_changes,
            &survey.changes,
        ];
        let [elasti_services, services, others] = changes.map(|mailbox| mailbox.take());
        for key in &elasti_services.keys {
            if let Some(index) = self.edit(edits, key) {
                follow(&mut index.elasti_services, key, &main.elasti_services);
            }
        }
        for key in &services.keys {
            if let Some(index) = self.edit(edits, key) {
                follow(&mut index.services, key, &main.services);
            }
        }

        // The health of a feed concerns every group.
        let is_for_all = elasti_services.everything || services.everything || others.everything;
        let all = is_for_all.then(|| self.supervisor.keys());
        let all = all.into_iter().flatten();
        for key in others.keys.iter().chain(all) {
            self.edit(edits, key);
        }
    }
}

fn follow<V: Item>(keys: &mut BTreeSet<Key>, key: &Key, feed: &Feed<V>) {
    match feed.get(key) {
        Some(_) => keys.insert(key.clone()),
        None => keys.remove(key),
    };
}

impl Actor for GroupRegistry {
    type Context = Context<Self>;
}

impl Handler<Changed> for GroupRegistry {
    type Result = ();

    fn handle(&mut self, message: Changed, _: &mut Context<Self>) {
        let _timer = message.acknowledge();
        // Which group is the older can be judged only with all of them in view.
        if !self.inputs.groups.is_synced() {
            return;
        }
        let mut edits = Edits::new();
        self.follow_groups(&mut edits);
        self.survey.take_if(|_| self.supervisor.keys().len() == 0);
        if let Some(survey) = &self.survey {
            self.follow_namespaces(survey, &mut edits);
        }
        for (key, mut index) in edits {
            index.revision += 1;
            self.indices
                .set(key, Some(index).filter(|index| !index.groups.is_empty()));
        }
    }
}
