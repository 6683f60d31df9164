//! ElastiServices as the node agent needs them, grouped by namespace.

use super::{label, node_pod::NodePod};
use crate::{
    feed::Item,
    key::Key,
    partial::PartialObject,
    read::{Field, fields, whole},
};
use kube::{ResourceExt, core::ApiResource};
use serde::de::IgnoredAny;
use serde_json::Value;
use std::collections::BTreeMap;

/// The `status.watchedPods` of an ElastiService that has any. A tenant may write that, so it only
/// ever selects pods of its own namespace.
#[derive(Clone, Debug, PartialEq)]
pub struct WatchedPods {
    /// The hashes of each selector's terms. One that has none selects every pod.
    selectors: Box<[Box<[u64]>]>,
    namespace: Key,
}

impl Item for WatchedPods {
    fn group(&self) -> Option<&Key> {
        Some(&self.namespace)
    }

    fn bytes(&self) -> usize {
        let selectors = self.selectors.iter().map(|terms| 32 + 8 * terms.len());
        size_of::<Self>() + self.namespace.as_str().len() + selectors.sum::<usize>()
    }
}

impl WatchedPods {
    pub(crate) const SHAPE: &[Field] = &[
        fields(
            "metadata",
            &[whole("name"), whole("namespace"), whole("resourceVersion")],
        ),
        fields("status", &[whole("watchedPods")]).at_most(64, 1024),
    ];

    /// The group of those in one namespace.
    pub fn group_for(namespace: &str) -> Key {
        Key::new(namespace, "")
    }

    /// Whether it selects a pod.
    pub fn selects(&self, pod: &NodePod) -> bool {
        let mut selectors = self.selectors.iter();
        selectors.any(|terms| terms.iter().all(|term| pod.label_hashes.contains(term)))
    }

    pub(crate) fn resource() -> ApiResource {
        ApiResource::erase::<elasti_crds::ElastiService>(&())
    }

    pub(crate) fn reduce(object: PartialObject<IgnoredAny, Value>) -> Option<Self> {
        let namespace = object.namespace()?;
        let selectors: Vec<BTreeMap<String, String>> =
            serde_json::from_value(object.status?.get_mut("watchedPods")?.take()).ok()?;
        let hash = |(name, value): (&String, &String)| label::hash(&namespace, name, value);
        Some(Self {
            selectors: selectors
                .iter()
                .map(|terms| terms.iter().map(hash).collect())
                .collect(),
            namespace: Self::group_for(&namespace),
        })
    }
}
