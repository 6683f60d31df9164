//! `spec.probeResponse`: requests that the resolver answers by itself.

mod matching;
mod spec;

pub use matching::{Answer, Rules};
pub use spec::*;
