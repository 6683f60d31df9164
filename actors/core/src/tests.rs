//! Tests of whole decisions: named scenarios, random histories, and every short history.

mod claims;
mod fixture;
mod histories;
mod model;
mod ports;
mod scenarios;
mod timing;
mod world;
