//! An object's namespace and name.

use kube::core::ObjectMeta;
use std::{fmt, sync::Arc};

/// `namespace/name`, cheap to clone.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(Arc<str>);

impl Key {
    /// The key of a name in a namespace.
    pub fn new(namespace: &str, name: &str) -> Self {
        Self([namespace, name].join("/").into())
    }

    pub(crate) fn of(metadata: &ObjectMeta) -> Self {
        Self::new(
            metadata.namespace.as_deref().unwrap_or_default(),
            metadata.name.as_deref().unwrap_or_default(),
        )
    }

    /// The key of another name in the same namespace.
    pub fn sibling(&self, name: &str) -> Self {
        // An ElastiService, its Service and its workload often have one name, and then share its text.
        match name == self.name() {
            true => self.clone(),
            false => Self::new(self.namespace(), name),
        }
    }

    /// The namespace.
    pub fn namespace(&self) -> &str {
        self.0.split_once('/').unwrap_or_default().0
    }

    /// The name.
    pub fn name(&self) -> &str {
        self.0.split_once('/').unwrap_or_default().1
    }

    /// Both.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Key {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}
