//! Tells some machines by their `User-Agent`.

/// What that of a well-known uptime monitor or load balancer contains, in lower case. Tools that run a
/// script against the application are left out, since they need its real answers.
const MONITORS: &[&str] = &[
    "amazon-route53-health-check-service",
    "azure traffic manager endpoint monitor",
    "better stack",
    "better uptime bot",
    "blackbox exporter",
    "blackbox-exporter",
    "check_http/",
    "cloudflare-healthchecks",
    "cloudflare-traffic-manager",
    "consul health check",
    "edge health probe",
    "elastic-heartbeat/",
    "elb-healthchecker/",
    "envoy/hc",
    "freshpingbot",
    "gatus/",
    "googlehc/",
    "googlestackdrivermonitoring-uptimechecks",
    "hetrixtools",
    "kube-probe/",
    "load balancer agent",
    "newrelicpinger",
    "pingdom.com_bot",
    "site24x7",
    "statuscake",
    "updown.io",
    "uptime-kuma/",
    "uptimerobot/",
];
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

/// Whether it is a well-known uptime monitor's, or a load balancer's health check.
pub fn is_monitor(user_agent: &[u8]) -> bool {
    names_any(user_agent, MONITORS)
}

/// Whether it is a well-known crawler's or link preview's.
pub fn is_bot(user_agent: &[u8]) -> bool {
    names_any(user_agent, BOTS)
}

/// Whether it may be a person's browser. Machines that borrow a browser's words say that they are only compatible.
pub fn is_browser(user_agent: &[u8]) -> bool {
    user_agent.starts_with(b"Mozilla/")
        && !names_any(user_agent, &["compatible"])
        && !is_monitor(user_agent)
}

fn names_any(user_agent: &[u8], names: &[&str]) -> bool {
    let start = &user_agent[..user_agent.len().min(MAX_AGENT_BYTES)];
    let text = String::from_utf8_lossy(start).to_ascii_lowercase();
    names.iter().any(|name| text.contains(name))
}
