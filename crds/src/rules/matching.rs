//! Probe rules compiled for matching.

use super::{
    expression::{BYTES_PER_OBJECT, Expression, Steps, Unusable},
    spec::{PathMatchType, ProbeRule, ValueMatchType},
};

/// The most query parameters of a request that are looked at.
const MAX_PARAMETERS: usize = 256;

/// An ElastiService's usable rules, in order.
#[derive(Debug, Default)]
pub struct Rules(Vec<Rule>);

/// The outcome of compiling an ElastiService's rules.
#[derive(Debug, Default)]
pub struct Compiled {
    /// The rules that can be used.
    pub rules: Rules,
    /// About those that are skipped, or look like mistakes.
    pub warnings: Vec<String>,
    /// What their regular expressions cost, in bytes.
    pub expression_bytes: usize,
    /// Says so if that is too much. There are no rules then.
    pub over_limit: Option<String>,
}

/// What to answer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Answer {
    /// The status code.
    pub status: u16,
    /// The body.
    pub body: String,
    /// The body's media type.
    pub content_type: &'static str,
}

#[derive(Debug)]
struct Rule {
    method: Option<String>,
    path: Pattern,
    headers: Vec<(String, Pattern)>,
    query: Vec<(String, Pattern)>,
    answer: Answer,
}

#[derive(Debug)]
enum Pattern {
    Exact(String),
    /// Without its trailing slash.
    Segments(String),
    Regex(Expression),
}

impl Rules {
    /// Compiles the rules.
    pub fn compile(specs: &[ProbeRule]) -> Compiled {
        let mut rules = Vec::new();
        let mut warnings = Vec::new();
        let mut bytes_left = BYTES_PER_OBJECT;
        for (index, spec) in specs.iter().enumerate() {
            match Rule::compile(spec, &mut bytes_left) {
                Ok(rule) => {
                    let mistake = rule.likely_mistake();
                    warnings
                        .extend(mistake.map(|why| format!("spec.probeResponse[{index}] {why}")));
                    rules.push(rule);
                }
                Err(Unusable::OverBudget) => {
                    let why = format!(
                        "spec.probeResponse[{index}] takes the regular expressions over their limit of \
                         {} KiB once compiled; use Exact or PathPrefix, or smaller repetitions",
                        BYTES_PER_OBJECT >> 10
                    );
                    return Compiled {
                        over_limit: Some(why),
                        ..Compiled::default()
                    };
                }
                Err(Unusable::Invalid(error)) => {
                    let cause = error
                        .lines()
                        .last()
                        .unwrap_or_default()
                        .trim_start_matches("error: ");
                    warnings
                        .push(format!("spec.probeResponse[{index}] is skipped; fix its regular expression: {cause}"));
                }
            }
        }
        Compiled {
            rules: Self(rules),
            warnings,
            expression_bytes: BYTES_PER_OBJECT - bytes_left,
            over_limit: None,
        }
    }

    /// Whether there are no rules.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The answer of the first rule that matches. `target` is the path and query as they were sent.
    pub fn answer(&self, method: &str, target: &str, headers: &[(&str, &[u8])]) -> Option<&Answer> {
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let path = without_origin(path);
        let path: Vec<u8> = percent_encoding::percent_decode_str(path).collect();
        let steps = &Steps::for_one_request();
        let parameters = std::cell::LazyCell::new(|| {
            Vec::from_iter(form_urlencoded::parse(query.as_bytes()).take(MAX_PARAMETERS))
        });
        let has_header = |(name, pattern): &(String, Pattern)| {
            headers
                .iter()
                .any(|(key, value)| key.eq_ignore_ascii_case(name) && pattern.matches(value, steps))
        };
        let has_parameter = |(name, pattern): &(String, Pattern)| {
            parameters
                .iter()
                .any(|(key, value)| key == name && pattern.matches(value.as_bytes(), steps))
        };
        let rule = self.0.iter().find(|rule| {
            rule.method.as_ref().is_none_or(|wanted| wanted == method)
                && rule.path.matches(&path, steps)
                && rule.headers.iter().all(has_header)
                && rule.query.iter().all(has_parameter)
        })?;
        Some(&rule.answer)
    }
}

/// The path of a target that may be in absolute form, as `http://shop.example/healthz` is.
pub fn without_origin(target: &str) -> &str {
    match target
        .split_once("://")
        .filter(|_| !target.starts_with('/'))
    {
        Some((_, rest)) => rest.find('/').map_or("/", |slash| &rest[slash..]),
        None => target,
    }
}

impl Rule {
    fn compile(spec: &ProbeRule, bytes_left: &mut usize) -> Result<Self, Unusable> {
        let path = spec
            .path
            .as_ref()
            .and_then(|path| path.value.as_deref())
            .unwrap_or("/");
        let path = match spec.path.as_ref().and_then(|path| path.type_) {
            Some(PathMatchType::Exact) => Pattern::Exact(path.into()),
            Some(PathMatchType::RegularExpression) => {
                Pattern::Regex(Expression::compile(path, bytes_left)?)
            }
            Some(PathMatchType::PathPrefix) | None => {
                Pattern::Segments(path.trim_end_matches('/').into())
            }
        };
        let mut named = |name: &str, value: &str, type_| {
            let regex = type_ == Some(ValueMatchType::RegularExpression);
            Ok((
                name.to_owned(),
                if regex {
                    Pattern::Regex(Expression::compile(value, bytes_left)?)
                } else {
                    Pattern::Exact(value.into())
                },
            ))
        };
        let body = spec.response.body.clone();
        let json = body.trim_start().starts_with(['{', '['])
            && serde_json::from_str::<serde::de::IgnoredAny>(&body).is_ok();
        Ok(Self {
            method: spec.method.clone(),
            path,
            headers: spec
                .headers
                .iter()
                .map(|wanted| named(&wanted.name, &wanted.value, wanted.type_))
                .collect::<Result<_, Unusable>>()?,
            query: spec
                .query_params
                .iter()
                .map(|wanted| named(&wanted.name, &wanted.value, wanted.type_))
                .collect::<Result<_, Unusable>>()?,
            answer: Answer {
                status: spec.response.status.unwrap_or(200),
                content_type: if json {
                    "application/json"
                } else {
                    "text/plain; charset=utf-8"
                },
                body,
            },
        })
    }

    /// Why it cannot have been meant as it is, and the fix.
    fn likely_mistake(&self) -> Option<&'static str> {
        if let Pattern::Exact(path) | Pattern::Segments(path) = &self.path
            && !["", "*"].contains(&path.as_str())
            && !path.starts_with('/')
        {
            return Some(
                "has a path that matches no request; begin it with a slash, as in /healthz",
            );
        }

        let any_path = ["/", "/a", "/Z9/y.x"].iter().all(|path| {
            self.path
                .matches(path.as_bytes(), &Steps::for_one_request())
        });
        match self.method.as_deref() {
            _ if !any_path || !self.headers.is_empty() || !self.query.is_empty() => None,
            None => Some(
                "matches every request, so none will wake the workload; \
                 give it the path or header of the health check",
            ),
            Some("GET") => Some(
                "matches every GET, so no page view will wake the workload; \
                 give its path the type Exact, or add the header of the health check",
            ),
            Some(_) => None,
        }
    }
}

impl Pattern {
    fn matches(&self, value: &[u8], steps: &Steps) -> bool {
        match self {
            Self::Exact(wanted) => wanted.as_bytes() == value,
            Self::Segments(prefix) => value
                .strip_prefix(prefix.as_bytes())
                .is_some_and(|rest| matches!(rest, [] | [b'/', ..])),
            Self::Regex(regex) => regex.matches(value, steps),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    fn compile(mut rules: Value) -> Compiled {
        for (index, rule) in rules.as_array_mut().unwrap().iter_mut().enumerate() {
            rule["response"] = json!({"body": index.to_string()});
        }
        Rules::compile(&serde_json::from_value::<Vec<ProbeRule>>(rules).unwrap())
    }

    fn hit(rule: Value, target: &str, headers: &[(&str, &[u8])]) -> bool {
        compile(json!([rule]))
            .rules
            .answer("GET", target, headers)
            .is_some()
    }

    #[test]
    fn paths_are_compared_decoded_and_by_segment() {
        for (type_, value, target, expected) in [
            ("PathPrefix", "/foo", "/foo/bar", true),
            ("PathPrefix", "/foo/", "/foo", true),
            ("PathPrefix", "/foo", "/foobar", false),
            ("PathPrefix", "/a b", "/a%20b?x=1", true),
            ("Exact", "/foo", "/foo?x", true),
            ("Exact", "/foo", "/foo/", false),
            ("Exact", "/foo", "http://a:80/foo?x=http://b/", true),
            ("Exact", "/", "http://a", true),
            ("Exact", "/foo", "/x://a/foo", false),
            (
                "RegularExpression",
                r"health\w{1,64}",
                "/api/healthz/x",
                true,
            ),
            ("RegularExpression", "^/health$", "/api/health", false),
            ("RegularExpression", r"\p{Greek}", "/%CE%B1", true),
        ] {
            assert_eq!(
                hit(
                    json!({"path": {"type": type_, "value": value}}),
                    target,
                    &[]
                ),
                expected,
                "{value} {target}"
            );
        }
    }

    #[test]
    fn every_condition_must_hold_and_any_repeated_value_may_match() {
        let rule = json!({"method": "GET", "headers": [{"name": "X-Probe", "value": "Yes"}],
            "queryParams": [{"name": "k", "value": "^a b$", "type": "RegularExpression"}]});
        assert!(hit(
            rule.clone(),
            "/?k=z&k=a+b",
            &[("x-probe", b"no"), ("x-probe", b"Yes")]
        ));
        assert!(!hit(rule.clone(), "/?k=a+b", &[("x-probe", b"yes")]));
        assert!(!hit(rule, "/?K=a+b", &[("x-probe", b"Yes")]));
        assert!(!hit(json!({"method": "HEAD"}), "/", &[]));
    }

    #[test]
    fn a_rule_that_cannot_have_been_meant_gets_a_warning() {
        for (rule, warning) in [
            (json!({"path": {"value": "healthz"}}), Some("with a slash")),
            (
                json!({"method": "GET", "path": {"value": "/"}}),
                Some("every GET"),
            ),
            (
                json!({"method": "GET", "path": {"type": "Exact", "value": "/"}}),
                None,
            ),
            (json!({"method": "HEAD"}), None),
        ] {
            let warnings = compile(json!([rule])).warnings;
            assert_eq!(warnings.len(), usize::from(warning.is_some()), "{rule}");
            assert!(warnings.concat().contains(warning.unwrap_or("")), "{rule}");
        }
    }

    fn expressions(count: usize, text: &str) -> Compiled {
        let rule = json!({"path": {"type": "RegularExpression", "value": text}});
        compile(vec![rule; count].into())
    }

    #[test]
    fn an_objects_expressions_share_one_budget() {
        assert!(
            expressions(32, r"(?i)^/api/v\d+/(health|ready)[a-z]{0,16}$")
                .over_limit
                .is_none()
        );
        for text in ["[ab]{2500}", r"(?iu)[\x00-\x{10FFFF}]{0}"] {
            assert!(expressions(1, text).over_limit.is_none(), "{text}");
            let many = expressions(32, text);
            assert!(many.over_limit.unwrap().contains("256 KiB") && many.rules.is_empty());
        }
    }

    #[test]
    fn a_request_that_would_take_too_long_to_match_matches_nothing() {
        let rules = expressions(1, "^/x|[ab]{500}").rules;
        let path = |length| format!("/x{}", "a".repeat(length));
        assert!(rules.answer("GET", &path(1000), &[]).is_some());
        assert!(rules.answer("GET", &path(60_000), &[]).is_none());
    }

    #[test]
    fn a_bad_expression_skips_its_rule_and_the_first_match_wins() {
        let bad = json!({"path": {"type": "RegularExpression", "value": "("}});
        let Compiled {
            rules, warnings, ..
        } = compile(json!([bad, {"path": {"value": "/a"}}, {}]));
        assert_eq!(rules.answer("GET", "/a", &[]).unwrap().body, "1");
        assert_eq!(rules.answer("GET", "/b", &[]).unwrap().body, "2");
        assert!(
            warnings[0].contains("[0] is skipped") && warnings[0].contains("unclosed group"),
            "{warnings:?}"
        );
        assert!(warnings[1].contains("[2] matches every request"));
        assert_eq!(warnings.len(), 2);
    }
}
