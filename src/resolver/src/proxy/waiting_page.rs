//! The page that a browser is shown during a wake. Anyone may call, so it has only the title that
//! its owner chose, two times and two counts.

use crate::settings::Settings;
use std::fmt;

/// The page asks for news with this request header, and gets it in this response header. An answer
/// without it is the workload's own.
pub(super) const HEADER: &str = "x-elasti-waiting";
const DEFAULT_TITLE: &str = "Starting up";
const MAX_TITLE_CHARACTERS: usize = 80;

/// How a wake is going. It is written as five numbers, in this order. 0 stands for unknown.
#[derive(Default)]
pub(super) struct Progress {
    seconds_waited: u64,
    seconds_of_last_wake: u64,
    parts_up: i32,
    parts: i32,
    has_failed: bool,
}

impl Progress {
    pub(super) fn of(settings: &Settings) -> Self {
        let Some(status) = settings.object.as_ref().map(|object| &object.status) else {
            return Self::default();
        };
        let wake = status.wake.as_ref();
        let parts = wake.and_then(|wake| wake.parts);
        Self {
            seconds_waited: settings.waking_for().unwrap_or_default().as_secs(),
            seconds_of_last_wake: settings.last_wake_seconds().unwrap_or(0),
            parts_up: parts.map_or(0, |parts| parts.up),
            parts: parts.map_or(0, |parts| parts.total),
            has_failed: settings.start_is_failing(),
        }
    }
}

impl fmt::Display for Progress {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            out,
            "{} {} {} {} {}",
            self.seconds_waited,
            self.seconds_of_last_wake,
            self.parts_up,
            self.parts,
            u8::from(self.has_failed)
        )
    }
}

pub(super) fn html(settings: &Settings, progress: &Progress) -> String {
    let spec = settings
        .object
        .as_ref()
        .and_then(|object| object.spec.as_ref().ok());
    let title = spec.and_then(|spec| spec.wake.as_ref()?.title.as_deref());
    let title = title.map(str::trim).filter(|title| !title.is_empty());
    let characters = title.unwrap_or(DEFAULT_TITLE).chars();
    let title: String = characters.take(MAX_TITLE_CHARACTERS).collect();
    // The title goes in last, so that nothing in it is taken for a placeholder.
    include_str!("waiting.html")
        .replace("{progress}", &progress.to_string())
        .replace(
            "{state}",
            if progress.has_failed {
                "failed"
            } else {
                "starting"
            },
        )
        .replace("{title}", &html_escape::encode_text(&title))
}

/// Whether a request is a browser's navigation, or the page asking for news. `header` gives the
/// value for a name. Browsers send `Sec-Fetch-Mode` only to secure origins.
pub(super) fn is_from_browser<'a>(method: &str, header: impl Fn(&str) -> Option<&'a [u8]>) -> bool {
    match (method, header("sec-fetch-mode")) {
        ("GET", Some(mode)) => mode == b"navigate",
        ("GET", None) => header("accept").is_some_and(|accept| accept.starts_with(b"text/html")),
        ("HEAD", _) => header(HEADER).is_some(),
        _ => false,
    }
}
