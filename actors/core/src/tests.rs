//! Tests of whole decisions: named scenarios, random histories, and every short history.

mod application;
mod application_model;
mod claims;
mod connections;
mod doze_model;
mod draining;
mod fixture;
mod gate_model;
mod group;
mod histories;
mod model;
mod namespaces;
mod needs;
mod ports;
mod scenarios;
mod timing;
mod world;
