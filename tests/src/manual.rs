//! The commands in the manual, so that a test runs what a reader would.

use crate::node::{feed, project};

/// The lines of the first shell block of a page that has these words.
pub fn block(page: &str, words: &str) -> String {
    fenced("sh", page, words)
}

/// The same for YAML.
pub fn yaml(page: &str, words: &str) -> String {
    fenced("yaml", page, words)
}

/// A shell block, and the output that the page shows straight after it.
pub struct Step {
    pub lines: String,
    pub output: Option<String>,
}

/// Every shell block of a page, in order.
pub fn steps(page: &str) -> Vec<Step> {
    let page = std::fs::read_to_string(project(page)).unwrap();
    let step = |rest: &str| {
        let (lines, after) = rest.split_once("```").unwrap();
        let output = after.trim_start().strip_prefix("```text\n");
        Step {
            lines: lines.into(),
            output: output.and_then(|text| Some(text.split_once("```")?.0.into())),
        }
    };
    page.split("```sh\n").skip(1).map(step).collect()
}

fn fenced(language: &str, page: &str, words: &str) -> String {
    let fence = format!("```{language}\n");
    let page = std::fs::read_to_string(project(page)).unwrap();
    let starts = page.split(&fence).skip(1);
    let mut blocks = starts.filter_map(|rest| rest.split("```").next());
    blocks.find(|own| own.contains(words)).expect(words).into()
}

/// Runs lines that all have to succeed, and returns their output.
pub async fn run(lines: &str) -> String {
    // The braces have bash read all of it first, since a command may read the input too.
    feed("bash -euo pipefail", &format!("{{\n{lines}\n}}")).await
}
