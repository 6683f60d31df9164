//! Tenants' regular expressions, with a bound on what they cost to compile, keep and run.

use regex_automata::{
    nfa::thompson::{self, WhichCaptures, pikevm::PikeVM},
    util::syntax,
};
use std::{cell::Cell, error::Error};

/// What all of one ElastiService's expressions may take, in bytes.
pub(super) const BYTES_PER_OBJECT: usize = 256 << 10;
/// What an expression is charged for each byte of its text, since parsing takes time too.
const BYTES_PER_CHARACTER: usize = 8;
/// What it is charged for a class whose letter case is folded over all of Unicode. That can take
/// milliseconds.
const BYTES_PER_FOLDED_CLASS: usize = 32 << 10;
/// The most work for one request: the sum of each expression's states times its text's length.
const STEPS_PER_REQUEST: usize = 1_000_000;

/// Why an expression cannot be used.
pub(super) enum Unusable {
    Invalid(String),
    OverBudget,
}

/// The slowest of the engines, and the only one that keeps no cache between requests.
#[derive(Debug)]
pub(super) struct Expression(PikeVM);

/// The work that one request may still cause.
pub(super) struct Steps(Cell<usize>);

impl Steps {
    pub(super) fn for_one_request() -> Self {
        Self(Cell::new(STEPS_PER_REQUEST))
    }
}

impl Expression {
    /// Compiles an expression, and takes its cost from `bytes_left`.
    pub(super) fn compile(text: &str, bytes_left: &mut usize) -> Result<Self, Unusable> {
        // Go's \w and \d are ASCII, and so are these without Unicode; \p classes need it.
        match Self::compile_as(text, false, bytes_left) {
            Err(Unusable::Invalid(_)) => Self::compile_as(text, true, bytes_left),
            outcome => outcome,
        }
    }

    fn compile_as(text: &str, unicode: bool, bytes_left: &mut usize) -> Result<Self, Unusable> {
        let parsing = text.len() * BYTES_PER_CHARACTER
            + folded_classes(text, unicode) * BYTES_PER_FOLDED_CLASS;
        let limit = bytes_left
            .checked_sub(parsing)
            .ok_or(Unusable::OverBudget)?;
        *bytes_left = limit;

        let config = thompson::Config::new()
            .utf8(false)
            .which_captures(WhichCaptures::None)
            .nfa_size_limit(Some(limit));
        let built = PikeVM::builder()
            .syntax(syntax::Config::new().unicode(unicode).utf8(false))
            .thompson(config)
            .build(text);
        let engine = built.map_err(|error| match (error.size_limit(), error.source()) {
            (Some(_), _) => Unusable::OverBudget,
            (None, cause) => Unusable::Invalid(cause.unwrap_or(&error).to_string()),
        })?;
        *bytes_left = limit.saturating_sub(engine.get_nfa().memory_usage());
        Ok(Self(engine))
    }

    /// A text that would take more steps than are left does not match.
    pub(super) fn matches(&self, text: &[u8], steps: &Steps) -> bool {
        let needed = self.0.get_nfa().states().len() * (text.len() + 1);
        let Some(left) = steps.0.get().checked_sub(needed) else {
            return false;
        };
        steps.0.set(left);
        self.0.is_match(&mut self.0.create_cache(), text)
    }
}

/// At least as many as the classes in an expression that both ignores case and knows Unicode.
fn folded_classes(text: &str, unicode: bool) -> usize {
    let sets_flag = |flag| {
        text.split("(?").skip(1).any(|group| {
            let mut flags = group.chars().take_while(|c| !":)<".contains(*c));
            flags.any(|given| given == flag)
        })
    };
    if sets_flag('i') && (unicode || sets_flag('u')) {
        ["[", r"\p", r"\P"]
            .iter()
            .map(|start| text.matches(start).count())
            .sum()
    } else {
        0
    }
}
