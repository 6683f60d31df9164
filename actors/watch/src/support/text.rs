//! Makes errors, and other people's text, fit for a status, an Event or a log line.

use std::error::Error;

const MAX_CHARACTERS: usize = 400;

/// The innermost cause of an error, which is the part that says what to fix.
pub fn root_cause(mut error: &(dyn Error + 'static)) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}

/// The start of a text, on one line.
pub fn brief(text: &str) -> String {
    let printable = |character: char| {
        if character.is_control() {
            ' '
        } else {
            character
        }
    };
    let mut short: String = text.chars().take(MAX_CHARACTERS).map(printable).collect();
    if text.chars().nth(MAX_CHARACTERS).is_some() {
        short.push('…');
    }
    short
}
