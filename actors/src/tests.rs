//! The whole operator in process, on a paused clock: real actors and watches, against a fake API
//! server, fake resolvers and a fake Prometheus.

mod authority;
mod autoscaling;
mod checkups;
mod connections;
mod cycle;
mod data;
mod edits;
mod faults;
mod group_label;
mod group_owners;
mod group_use;
mod groups;
mod headless;
mod keda;
mod lifecycle;
mod limits;
mod mirror;
mod modes;
mod needs;
mod recipes;
mod replicas;
mod restores;
mod rig;
mod services;
mod several_services;
mod starts;
mod stored;
mod supervision;
mod targets;
mod templates;
mod triggers;
mod wakes;
mod warnings;
