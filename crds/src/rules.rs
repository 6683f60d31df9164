//! `spec.probeResponse`: requests that the resolver answers by itself.

mod expression;
mod matching;
mod spec;

pub use matching::{Answer, Compiled, Rules};
pub use spec::*;
