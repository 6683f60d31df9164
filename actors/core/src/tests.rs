//! Tests of whole decisions: named scenarios, random histories, and every short history.

mod allocation;
mod fixture;
mod histories;
mod model;
mod scenarios;
mod timing;
mod world;
