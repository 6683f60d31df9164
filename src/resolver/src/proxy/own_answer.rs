//! The HTTP requests that the resolver answers by itself, so that they wake nothing.

use super::{forgotten_tabs::TabRequest, reply::Reply};
use crate::hold::{port::Port, refusal::Refusal};
use elasti_crds::{
    rules::without_origin,
    user_agents::{is_bot, is_monitor},
};

/// Prometheus sends this with every scrape, and so do the scrapers that copy it.
const SCRAPE_HEADER: &str = "x-prometheus-scrape-timeout-seconds";

/// Our own reply to a request, unless it is for the pod. `headers` are names and values.
pub(super) fn own_answer<'a>(
    port: &Port,
    method: &str,
    target: &str,
    headers: impl Iterator<Item = (&'a str, &'a [u8])> + Clone,
) -> Option<Reply> {
    let settings = port.settings();
    let rule = settings.active_rules().and_then(|rules| {
        let headers: Vec<_> = headers.clone().collect();
        rules.answer(method, target, &headers)
    });
    if let Some(answer) = rule {
        return Some(Reply::from_rule(answer));
    }

    let header = |wanted: &str| {
        let mut headers = headers.clone();
        headers.find_map(|(name, value)| name.eq_ignore_ascii_case(wanted).then_some(value))
    };
    // A scrape is answered even beside a ready pod: the scraper has that pod as a target too, and would count it twice.
    if settings.ignores_scrapes && header(SCRAPE_HEADER).is_some() {
        return Some(match settings.is_outage() {
            true => Reply::refusing(Refusal::Down, port),
            false => Reply::no_samples(),
        });
    }

    // So is a monitor, which would otherwise call off each sleep that it met on its way.
    let only_reads = matches!(method, "GET" | "HEAD");
    if settings.answers_monitors() && only_reads && header("user-agent").is_some_and(is_monitor) {
        return Some(Reply::for_monitors());
    }
    if !port.backends.is_empty() {
        return None;
    }

    let path = without_origin(target).split('?').next().unwrap_or_default();
    if TabRequest::of(method, path, header)
        .is_some_and(|request| request.is_from_forgotten_tab(port))
    {
        return Some(Reply::refusing(Refusal::ForgottenTab, port));
    }
    if !settings.ignores_bots {
        return None;
    }
    if path == "/robots.txt" {
        return Some(Reply::no_crawling());
    }
    header("user-agent")
        .is_some_and(is_bot)
        .then(Reply::asleep_for_bots)
}
