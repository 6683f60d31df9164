//! The tutorial, run from its page.

use super::{Uninstall, load_image};
use elasti_tests::*;
use std::{collections::BTreeSet, path::Path, process::Stdio};

const INGRESS: &str = "127.0.0.1:18084";

/// The distinct words of an output, without the figures, which differ from run to run.
fn words(output: &str) -> BTreeSet<&str> {
    let is_word = |word: &&str| {
        word.contains(char::is_alphabetic) && !word.contains(|letter: char| letter.is_ascii_digit())
    };
    output.split_whitespace().filter(is_word).collect()
}

#[tokio::test]
#[ignore = "tests/release runs it"]
async fn the_tutorial_prints_what_its_page_shows() {
    let (lab, _uninstall) = (Lab::bare("tutorial").await, Uninstall);
    load_image().await;
    example::provide_volumes(&lab, "pr-123").await;
    let flags = "--global.checkNewVersion=false --providers.kubernetesingress";
    let _traefik = node::command(&format!(
        "traefik {flags} --entryPoints.web.address={INGRESS}"
    ))
    .stdout(Stdio::null())
    .spawn()
    .unwrap();
    let elasti = node::elasti();
    let programs = Path::new(&elasti).parent().unwrap().display();
    let setup = format!("PATH={programs}:$PATH INGRESS=http://{INGRESS}/");

    let mut compared = 0;
    for step in manual::steps("docs/using/tutorial.md") {
        let lines = step.lines;
        let output = manual::run(&format!("{setup}\n{lines}")).await;
        println!("{lines}{output}");
        match step.output {
            Some(shown) if lines.starts_with("curl") => assert_eq!(output, shown.trim_end()),
            Some(shown) => assert_eq!(words(&output), words(&shown), "{output}"),
            None => continue,
        }
        compared += 1;
    }
    assert_eq!(compared, 5);
    lab.within("").delete("Namespace", "pr-123").await;
}
