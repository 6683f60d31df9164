//! Labels, reduced to hashes. That is enough to notice that a Service selects a workload's pods.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

/// The hash of one label, or of one term of a selector, in a namespace.
pub fn hash(namespace: &str, name: &str, value: &str) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one((namespace, name, value))
}
