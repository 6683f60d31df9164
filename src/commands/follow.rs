//! Waits for ElastiServices to do as they have been asked, and prints each step.

use super::{
    error::Error,
    output::{plain, say},
    session::Session,
    summary::Summary,
};
use elasti_core::Reason;
use std::time::Duration;
use tokio::time::{Instant, sleep};

const POLL: Duration = Duration::from_millis(250);

/// What is waited for.
pub(super) struct Goal<'a> {
    /// A word that can follow "is not".
    pub(super) name: &'a str,
    pub(super) is_reached: fn(&Summary) -> bool,
    /// The reasons with which it will not be reached by waiting.
    pub(super) obstacles: &'a [Reason],
    pub(super) timeout: Duration,
}

/// Each list of names is one subject's. The first of a list to fail ends that list, and no other.
pub(super) async fn follow(
    session: &Session,
    subjects: &[Vec<String>],
    goal: &Goal<'_>,
) -> Result<(), Error> {
    let progress = Progress {
        session,
        goal,
        began: Instant::now(),
        shows_names: subjects.iter().flatten().count() > 1,
    };
    let mut failures = Vec::new();
    for names in subjects {
        for name in names {
            match progress.follow_one(name).await {
                Err(Error::Unmet(why)) => {
                    failures.push(why);
                    break;
                }
                outcome => outcome?,
            }
        }
    }
    match failures.is_empty() {
        true => Ok(()),
        false => Err(Error::Unmet(failures.join("\n"))),
    }
}

struct Progress<'a> {
    session: &'a Session,
    goal: &'a Goal<'a>,
    began: Instant,
    shows_names: bool,
}

impl Progress<'_> {
    async fn follow_one(&self, name: &str) -> Result<(), Error> {
        let goal = self.goal;
        let prefix = if self.shows_names {
            format!("{name} is ")
        } else {
            String::new()
        };
        let mut last_line = String::new();
        loop {
            let summary = Summary::new(&self.session.elasti_service(name).await?, None);
            let colour = summary.colour();
            let words = plain(summary.problem.as_ref().unwrap_or(&summary.message));
            let line = format!(
                "{prefix}{colour}{}{colour:#}: {words}",
                summary.phase_name()
            );
            if line != last_line {
                say(format_args!(
                    "{:5.1}s  {line}",
                    self.began.elapsed().as_secs_f64()
                ));
                last_line = line;
            }

            if (goal.is_reached)(&summary) {
                return Ok(());
            }
            let is_blocked = goal
                .obstacles
                .iter()
                .any(|obstacle| summary.has_reason(*obstacle));
            if is_blocked || self.began.elapsed() > goal.timeout {
                return Err(Error::Unmet(format!(
                    "{name} is not {}: {words}",
                    goal.name
                )));
            }
            sleep(POLL).await;
        }
    }
}
