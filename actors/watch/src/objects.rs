//! The kinds that are watched, each reduced to the fields that are used.

pub mod candidate;
pub mod elasti_group;
pub mod elasti_service;
pub mod hpa;
pub mod job;
pub(crate) mod label;
pub mod labelled_namespace;
pub mod ledger;
pub mod network_policy;
pub mod node_pod;
pub mod pod_template;
pub mod route;
pub mod scaled_object;
pub mod service;
pub mod slice;
pub mod storage;
pub mod switch;
pub mod watched_pods;
pub mod workload;
