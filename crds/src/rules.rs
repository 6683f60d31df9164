//! `spec.probeResponse`: requests that the resolver answers by itself.

mod expression;
mod matching;
mod spec;

pub use matching::{Answer, Compiled, Rules, without_origin};
pub use spec::*;
