//! Tells the retries of a forgotten tab, whose stream a sleep has cut, from a person's requests.
//!
//! Such a tab calls within seconds of the sleep, and then asks for the same few paths again and again.
//! Anything else that a browser sends wakes the workload: a page load, a POST, or a path that is new.

use super::waiting_page::is_from_browser;
use crate::hold::port::{Port, TabRetry};
use elasti_crds::{CallerKind, Phase, user_agents::is_browser};
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

/// A tab's first retry comes this soon after the sleep. Its pod may take half of that to end.
const FIRST_RETRY: SignedDuration = SignedDuration::from_mins(1);
/// By then it has asked for each path that it polls.
const LAST_NEW_PATH: SignedDuration = SignedDuration::from_mins(3);
/// A tab that has not tried for this long has given up. Each resolver sees only some of its tries.
const LONGEST_PAUSE: SignedDuration = SignedDuration::from_hours(1);
/// For one port. Any more retries wake the workload.
const MAX_RETRIES: usize = 64;

/// A GET that an open page has made in the background, to the site from which it was loaded.
pub(super) struct TabRequest {
    tab: u64,
    path: u64,
    opens_stream: bool,
}

impl TabRequest {
    /// `header` gives the value for a name.
    pub(super) fn of<'a>(
        method: &str,
        path: &str,
        header: impl Fn(&str) -> Option<&'a [u8]>,
    ) -> Option<Self> {
        let user_agent =
            header("user-agent").filter(|agent| method == "GET" && is_browser(agent))?;
        // Reloading another site's page would never reach us, so its requests must wake the workload.
        let page_host = header("origin")
            .or(header("referer"))?
            .split(|byte| *byte == b'/')
            .nth(2)?;
        let is_own_page = ["host", "x-forwarded-host"]
            .iter()
            .any(|name| header(name) == Some(page_host));
        let is = |name, value: &[u8]| {
            header(name).is_some_and(|given| given.eq_ignore_ascii_case(value))
        };
        let hasher = BuildHasherDefault::<DefaultHasher>::default();
        (is_own_page && !is_from_browser(method, &header)).then(|| Self {
            tab: hasher.hash_one((user_agent, header("x-forwarded-for"), header("cookie"))),
            path: hasher.hash_one(path),
            opens_stream: is("upgrade", b"websocket") || is("accept", b"text/event-stream"),
        })
    }

    /// Whether to refuse it, and wake nothing.
    pub(super) fn is_from_forgotten_tab(&self, port: &Port) -> bool {
        let settings = port.settings();
        let status = settings.object.as_ref().map(|object| &object.status);

        let Some(status) = status
            .filter(|status| status.phase == Some(Phase::Asleep) && status.ignores_heartbeats)
        else {
            return false;
        };
        let (now, Some(slept_at)) = (
            Timestamp::now(),
            status.phase_since.as_ref().map(|time| time.0),
        ) else {
            return false;
        };

        let retries = &mut *port.tab_retries.borrow_mut();
        retries.retain(|retry| {
            retry.latest >= slept_at && now.duration_since(retry.latest) < LONGEST_PAUSE
        });
        if let Some(retry) = retries
            .iter_mut()
            .find(|retry| (retry.tab, retry.path) == (self.tab, self.path))
        {
            retry.latest = now;
            return true;
        }

        // Some pages ask whether the server is up before they reopen their stream.
        let has_cut_stream = status
            .callers
            .iter()
            .any(|caller| caller.kind == CallerKind::Stream);
        let asleep_for = now.duration_since(slept_at);
        let is_retry = match retries.iter().any(|retry| retry.tab == self.tab) {
            true => asleep_for < LAST_NEW_PATH,
            false => asleep_for < FIRST_RETRY && (self.opens_stream || has_cut_stream),
        };
        let is_refused = is_retry && retries.len() < MAX_RETRIES;
        retries.extend(is_refused.then_some(TabRetry {
            tab: self.tab,
            path: self.path,
            latest: now,
        }));
        is_refused
    }
}
