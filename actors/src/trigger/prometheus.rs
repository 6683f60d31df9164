//! Asks Prometheus. Anything but one clean number is unknown.

use super::{
    Reading, Trigger,
    address::{self, Guard, Trust},
};
use crate::http::{self, brief, root_cause};
use elasti_core::Verdict;
use futures_util::{
    FutureExt,
    future::{LocalBoxFuture, WeakShared},
};
use reqwest::{
    Certificate, Client, RequestBuilder, Url,
    header::{AUTHORIZATION, HeaderMap, HeaderValue},
};
use serde_json::Value;
use std::{
    cell::RefCell,
    collections::HashMap,
    path::PathBuf,
    rc::{Rc, Weak},
    time::Duration,
};
use tokio::{sync::Semaphore, time::timeout};

/// The deadline of one call, and separately of the wait for its turn.
const DEADLINE: Duration = Duration::from_secs(5);
/// Calls in flight to one server. Each has its own limit, so that one that hangs starves no other.
const CALLS_PER_SERVER: usize = 32;
const REPLY_BYTES: usize = 64 << 10;
/// A longer query goes in a POST, since proxies limit the length of an address.
const GET_BYTES: usize = 2048;

/// The administrator's settings.
#[derive(Clone, Default)]
pub struct PrometheusConfig {
    /// The server for triggers that name none.
    pub address: Option<String>,
    /// The Authorization header for the default server and the allowed ones.
    pub authorization: Option<String>,
    /// The only other servers that triggers may name, if any are given.
    pub allowed: Vec<String>,
    /// PEM certificates to trust beside the public roots.
    pub ca_file: Option<PathBuf>,
}

/// A setting cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct SetupError(pub(super) String);

type Answer = Result<f64, Reading>;
type Question = (Url, String, Vec<(String, HeaderValue)>);

pub(crate) struct Prometheus {
    default: Option<Url>,
    authorization: Option<HeaderValue>,
    allowed: Vec<String>,
    named: Client,
    guarded: Client,
    turns: RefCell<HashMap<String, Weak<Semaphore>>>,
    in_flight: RefCell<HashMap<Question, WeakShared<LocalBoxFuture<'static, Answer>>>>,
}

impl Prometheus {
    pub(crate) fn new(config: &PrometheusConfig) -> Result<Self, SetupError> {
        let roots = match &config.ca_file {
            None => Vec::new(),
            Some(path) => (std::fs::read(path).map_err(|error| error.to_string()))
                .and_then(|pem| {
                    Certificate::from_pem_bundle(&pem)
                        .ok()
                        .filter(|roots| !roots.is_empty())
                        .ok_or("it holds no PEM certificate".into())
                })
                .map_err(|error| {
                    SetupError(format!(
                        "PROMETHEUS_TRIGGER_CA_FILE {}: {error}",
                        path.display()
                    ))
                })?,
        };
        let build = |builder: reqwest::ClientBuilder| {
            builder
                .timeout(DEADLINE)
                .build()
                .map_err(|error| SetupError(root_cause(&error)))
        };
        let given = |setting: &Option<String>| {
            setting
                .as_deref()
                .map(str::trim)
                .filter(|text| !text.is_empty())
                .map(str::to_owned)
        };
        let mut authorization = (given(&config.authorization)
            .map(HeaderValue::try_from)
            .transpose())
        .map_err(|_| {
            SetupError(
                "PROMETHEUS_TRIGGER_AUTHORIZATION_HEADER must be one line, as in `Bearer <token>`"
                    .into(),
            )
        })?;
        authorization
            .iter_mut()
            .for_each(|value| value.set_sensitive(true));
        Ok(Self {
            default: (given(&config.address)
                .map(|text| address::parse(&text))
                .transpose())
            .map_err(|error| SetupError(format!("PROMETHEUS_TRIGGER_SERVER_ADDRESS {error}")))?,
            authorization,
            allowed: config
                .allowed
                .iter()
                .filter(|entry| !entry.trim().is_empty())
                .cloned()
                .collect(),
            named: build(http::client(roots.clone()))?,
            guarded: build(http::client(roots).dns_resolver(Guard))?,
            turns: RefCell::default(),
            in_flight: RefCell::default(),
        })
    }

    /// Checks what can be known without a call.
    pub(crate) fn admit<'a>(&'a self, trigger: &'a Trigger) -> Result<(&'a Url, bool), String> {
        let server = trigger.server.as_ref().or(self.default.as_ref()).ok_or(
            "is missing; set it, or the Helm value elastiController.manager.env.prometheusTriggerServerAddress",
        )?;
        Ok((
            server,
            address::trust(server, self.default.as_ref(), &self.allowed)? == Trust::Named,
        ))
    }

    pub(crate) async fn read(&self, trigger: &Trigger, cooldown: Duration) -> Reading {
        let (value, threshold) = match self.ask(trigger, trigger.query.clone()).await {
            Ok(value) => (value, trigger.threshold),
            Err(unknown) => return unknown,
        };
        // KubeElasti reads exactly -1 as busy.
        if value >= threshold || value == -1.0 {
            let message = format!("the query gave {value}, and the threshold is {threshold}");
            return Reading {
                verdict: Verdict::Busy,
                reason: "AtOrAboveThreshold",
                message,
            };
        }
        if let Some(filter) = &trigger.uptime_filter {
            match self.ask(trigger, uptime_query(filter, cooldown)).await {
                Ok(1.0) => {}
                Ok(_) => {
                    let message = format!(
                        "up{{{}}} was not 1 for the whole cooldown, so traffic may have gone uncounted; if Prometheus \
                         was running, set uptimeFilter to labels that find it, or uptimeCheck to false",
                        brief(filter)
                    );
                    return Reading::unknown("UptimeCheckFailed", message);
                }
                Err(error) => {
                    return Reading::unknown(
                        "UptimeCheckFailed",
                        format!("the check of uptimeFilter failed: {}", error.message),
                    );
                }
            }
        }
        Reading {
            verdict: Verdict::Idle,
            reason: "BelowThreshold",
            message: format!("the query gave {value}, below the threshold {threshold}"),
        }
    }

    /// Joins an identical call if one is in flight.
    async fn ask(&self, trigger: &Trigger, query: String) -> Answer {
        let (server, named) = self
            .admit(trigger)
            .map_err(|error| Reading::unknown("InvalidTrigger", error))?;
        let headers = trigger
            .headers
            .iter()
            .map(|(name, value)| (name.to_string(), value.clone()))
            .collect();
        let question = (server.clone(), query, headers);
        let joined = self
            .in_flight
            .borrow()
            .get(&question)
            .and_then(WeakShared::upgrade);
        let answer = joined.unwrap_or_else(|| {
            let origin = server.origin().ascii_serialization();
            let request = self.request(server, named, &question.1, trigger.headers.clone());
            let answer = call(request, self.turns(&origin), origin)
                .boxed_local()
                .shared();
            self.in_flight
                .borrow_mut()
                .extend(answer.downgrade().map(|weak| (question.clone(), weak)));
            answer
        });
        let _finished = Finished(self, &question);
        answer.await
    }

    fn request(
        &self,
        server: &Url,
        named: bool,
        query: &str,
        mut headers: HeaderMap,
    ) -> RequestBuilder {
        let mut url = server.clone();
        url.set_path(&format!(
            "{}/api/v1/query",
            server.path().trim_end_matches('/')
        ));
        if let Some(credential) = self
            .authorization
            .as_ref()
            .filter(|_| named && server.username().is_empty())
        {
            headers
                .entry(AUTHORIZATION)
                .or_insert_with(|| credential.clone());
        }
        let (client, parameters) = (
            if named { &self.named } else { &self.guarded },
            [("query", query)],
        );
        if query.len() > GET_BYTES {
            client.post(url).form(&parameters)
        } else {
            client.get(url).query(&parameters)
        }
        .headers(headers)
    }

    fn turns(&self, origin: &str) -> Rc<Semaphore> {
        let mut servers = self.turns.borrow_mut();
        servers
            .get(origin)
            .and_then(Weak::upgrade)
            .unwrap_or_else(|| {
                let turns = Rc::new(Semaphore::new(CALLS_PER_SERVER));
                servers.retain(|_, turns| turns.strong_count() > 0);
                servers.insert(origin.into(), Rc::downgrade(&turns));
                turns
            })
    }
}

/// Takes a call off the list however its caller ends.
struct Finished<'a>(&'a Prometheus, &'a Question);

impl Drop for Finished<'_> {
    fn drop(&mut self) {
        self.0.in_flight.borrow_mut().remove(self.1);
    }
}

/// Without a step, a subquery uses the evaluation interval, and a shorter range is empty half the time.
fn uptime_query(filter: &str, cooldown: Duration) -> String {
    let range = cooldown.as_secs().max(1);
    let step = (range / 2).clamp(1, 30).max(range / 1000);
    format!("min_over_time((max(up{{{filter}}}) or vector(0))[{range}s:{step}s])")
}

async fn call(request: RequestBuilder, turns: Rc<Semaphore>, origin: String) -> Answer {
    let unreachable = |cause: String| {
        Reading::unknown(
            "Unreachable",
            format!("{origin} did not answer: {cause}; check serverAddress"),
        )
    };
    let _turn = timeout(DEADLINE, turns.acquire())
        .await
        .map_err(|_| unreachable("earlier calls are still waiting".into()))?;
    let failed = |error: reqwest::Error| unreachable(root_cause(&error.without_url()));
    let response = request.send().await.map_err(failed)?;
    let status = response.status().as_u16();
    let advice = "the reply is over 64 KiB; make the query return one number, as sum() does";
    interpret(
        status,
        &http::body(response, REPLY_BYTES)
            .await
            .map_err(failed)?
            .ok_or_else(|| Reading::unknown("ReplyTooLarge", advice))?,
    )
}

/// Repeats only what is in Prometheus' own format: the address is a tenant's, and may be anything's.
fn interpret(status: u16, body: &[u8]) -> Answer {
    let reply: Value = serde_json::from_slice(body).unwrap_or_default();
    let unknown = |reason, message: &str| Err(Reading::unknown(reason, message));
    if let (Some("error"), Some(_), Some(error)) = (
        reply["status"].as_str(),
        reply["errorType"].as_str(),
        reply["error"].as_str(),
    ) {
        return unknown(
            "QueryFailed",
            &format!("Prometheus refused the query: {}", brief(error)),
        );
    }
    if status != 200 || reply["status"] != "success" {
        let advice = match status {
            300..=399 => "redirects are not followed, so give the final address",
            401 | 403 => {
                "check the Authorization header; the default one goes only to servers that the administrator named"
            }
            _ => "check serverAddress and its path prefix",
        };
        return unknown(
            "BadReply",
            &format!("the server answered HTTP {status} with no Prometheus result; {advice}"),
        );
    }
    if let Some(warning) = reply["warnings"][0].as_str() {
        return unknown(
            "PartialResult",
            &format!("the result may be incomplete: {}", brief(warning)),
        );
    }
    let result = &reply["data"]["result"];
    let sample = match (
        reply["data"]["resultType"].as_str(),
        result.as_array().map(Vec::as_slice),
    ) {
        (Some("scalar"), _) => result,
        (Some("vector"), Some([series])) => &series["value"],
        (Some("vector"), Some([])) => {
            return unknown(
                "EmptyResult",
                "the query matched no series; if that means idle, end it with `or vector(0)`",
            );
        }
        (Some("vector"), Some(_)) => {
            return unknown(
                "SeveralSeries",
                "the query gave several series; combine them with sum() or max()",
            );
        }
        _ => &Value::Null,
    };
    match sample[1].as_str().and_then(|text| text.parse::<f64>().ok()) {
        Some(value) if value.is_finite() => Ok(value),
        Some(value) => unknown(
            "NotANumber",
            &format!("the query gave {value}; look for a division by zero"),
        ),
        None => unknown(
            "NotANumber",
            "the query gave a range, text or histogram; make it return one number, as sum(rate(…)) does",
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn reply(type_: &str, result: Value) -> Value {
        json!({"status": "success", "data": {"resultType": type_, "result": result}})
    }

    fn sample(value: &str) -> Value {
        json!({"metric": {}, "value": [1.5, value]})
    }

    #[test]
    fn one_sample_or_a_scalar_is_a_number() {
        for reply in [
            reply("vector", json!([sample("0.25")])),
            reply("scalar", json!([1.5, "0.25"])),
        ] {
            assert_eq!(interpret(200, reply.to_string().as_bytes()), Ok(0.25));
        }
    }

    #[test]
    fn everything_else_is_unknown() {
        let mut warned = reply("vector", json!([sample("0")]));
        warned["warnings"] = json!(["a store is down"]);
        for (status, reply, reason) in [
            (200, reply("vector", json!([])), "EmptyResult"),
            (
                200,
                reply("vector", json!([sample("0"), sample("0")])),
                "SeveralSeries",
            ),
            (200, reply("vector", json!([sample("NaN")])), "NotANumber"),
            (200, reply("vector", json!([sample("-Inf")])), "NotANumber"),
            (
                200,
                reply("matrix", json!([{"values": [[1, "0"]]}])),
                "NotANumber",
            ),
            (200, reply("string", json!([1, "0"])), "NotANumber"),
            (200, warned, "PartialResult"),
            (503, reply("vector", json!([sample("0")])), "BadReply"),
            (
                400,
                json!({"status": "error", "errorType": "bad_data", "error": "parse error"}),
                "QueryFailed",
            ),
            (200, json!({"error": "hunter2"}), "BadReply"),
        ] {
            let reading = interpret(status, reply.to_string().as_bytes()).unwrap_err();
            assert_eq!(
                (reading.verdict, reading.reason),
                (Verdict::Unknown, reason),
                "{reply}"
            );
            assert!(!reading.message.contains("hunter2"));
        }
    }

    #[tokio::test]
    async fn identical_queries_in_flight_are_one_call() {
        use tokio::io::{AsyncReadExt, AsyncWriteExt};
        crate::tests::install_tls();
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let config = PrometheusConfig {
            address: Some(listener.local_addr().unwrap().to_string()),
            ..Default::default()
        };
        let prometheus = Prometheus::new(&config).unwrap();
        let trigger =
            Trigger::parse("", &json!({"query": "up", "threshold": 1}), &mut Vec::new()).unwrap();
        let answer_once = async move {
            let (mut socket, body) = (
                listener.accept().await.unwrap().0,
                reply("scalar", json!([1, "2"])),
            );
            assert!(socket.read(&mut [0; 4096]).await.unwrap() > 0);
            socket
                .write_all(format!("HTTP/1.0 200 OK\r\n\r\n{body}").as_bytes())
                .await
                .unwrap();
        };
        let read = || prometheus.read(&trigger, DEADLINE);
        let (first, second, ()) = tokio::join!(read(), read(), answer_once);
        assert_eq!(
            [first.verdict, second.verdict, read().await.verdict],
            [Verdict::Busy, Verdict::Busy, Verdict::Unknown]
        );
    }

    #[test]
    fn the_uptime_step_fits_its_range() {
        for (cooldown, range) in [
            (1, "[1s:1s]"),
            (30, "[30s:15s]"),
            (900, "[900s:30s]"),
            (604_800, "[604800s:604s]"),
        ] {
            assert!(
                uptime_query("job=\"a\"", Duration::from_secs(cooldown)).contains(range),
                "{cooldown}"
            );
        }
    }
}
