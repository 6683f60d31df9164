//! The HTTP requests that the resolver answers by itself, so that they wake nothing.

use super::reply::Reply;
use crate::hold::{port::Port, refusal::Refusal};
use elasti_crds::rules::without_origin;

/// Prometheus sends this with every scrape, and so do the scrapers that copy it.
const SCRAPE_HEADER: &str = "x-prometheus-scrape-timeout-seconds";

/// What the `User-Agent` of a well-known crawler or link preview contains, in lower case.
const BOTS: &[&str] = &[
    "ahrefsbot",
    "amazonbot",
    "applebot",
    "baiduspider",
    "bingbot",
    "bytespider",
    "ccbot",
    "censysinspect",
    "claudebot",
    "discordbot",
    "duckduckbot",
    "facebookexternalhit",
    "googlebot",
    "gptbot",
    "linkedinbot",
    "mattermost-bot",
    "meta-externalagent",
    "mj12bot",
    "perplexitybot",
    "petalbot",
    "semrushbot",
    "skypeuripreview",
    "slack-imgproxy",
    "slackbot-linkexpanding",
    "telegrambot",
    "twitterbot",
    "whatsapp/",
    "yandexbot",
];
/// How much of a `User-Agent` is looked at.
const MAX_AGENT_BYTES: usize = 512;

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

    let header = |wanted| {
        let mut headers = headers.clone();
        headers.find_map(|(name, value)| name.eq_ignore_ascii_case(wanted).then_some(value))
    };
    // Even beside a ready pod: the scraper has that pod as a target too, and would count it twice.
    if settings.ignores_scrapes && header(SCRAPE_HEADER).is_some() {
        return Some(match settings.is_outage() {
            true => Reply::refusing(Refusal::Down, port),
            false => Reply::no_samples(),
        });
    }

    if !settings.ignores_bots || !port.backends.is_empty() {
        return None;
    }
    if without_origin(target).split('?').next() == Some("/robots.txt") {
        return Some(Reply::no_crawling());
    }
    header("user-agent")
        .is_some_and(is_bot)
        .then(Reply::asleep_for_bots)
}

fn is_bot(user_agent: &[u8]) -> bool {
    let start = &user_agent[..user_agent.len().min(MAX_AGENT_BYTES)];
    let text = String::from_utf8_lossy(start).to_ascii_lowercase();
    BOTS.iter().any(|name| text.contains(name))
}
