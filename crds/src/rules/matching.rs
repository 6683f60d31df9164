//! Probe rules compiled for matching.

use super::spec::{PathMatchType, ProbeRule, ValueMatchType};
use regex::bytes::{Regex, RegexBuilder};

/// Bounds the memory that one user's expression can take in a shared resolver.
const REGEX_BYTES: usize = 256 << 10;

/// An ElastiService's usable rules, in order.
#[derive(Debug, Default)]
pub struct Rules(Vec<Rule>);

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
    Regex(Regex),
}

impl Rules {
    /// Compiles the rules, and returns warnings about those that it skips or that look like
    /// mistakes.
    pub fn compile(specs: &[ProbeRule]) -> (Self, Vec<String>) {
        let mut rules = Vec::new();
        let mut warnings = Vec::new();
        for (index, spec) in specs.iter().enumerate() {
            match Rule::compile(spec) {
                Ok(rule) if rule.matches_everything() => {
                    warnings.push(format!(
                        "spec.probeResponse[{index}] matches every request, so none will wake the workload; \
                         give it the path or header of the health check"
                    ));
                    rules.push(rule);
                }
                Ok(rule) => rules.push(rule),
                Err(error) => {
                    let error = error.to_string();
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
        (Self(rules), warnings)
    }

    /// Whether there are no rules.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The answer of the first rule that matches. `target` is the path and query as they were sent.
    pub fn answer(&self, method: &str, target: &str, headers: &[(&str, &[u8])]) -> Option<&Answer> {
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let path: Vec<u8> = percent_encoding::percent_decode_str(path).collect();
        let has_header = |(name, pattern): &(String, Pattern)| {
            headers
                .iter()
                .any(|(key, value)| key.eq_ignore_ascii_case(name) && pattern.matches(value))
        };
        let has_parameter = |(name, pattern): &(String, Pattern)| {
            form_urlencoded::parse(query.as_bytes())
                .any(|(key, value)| key == *name && pattern.matches(value.as_bytes()))
        };
        let rule = self.0.iter().find(|rule| {
            rule.method.as_ref().is_none_or(|wanted| wanted == method)
                && rule.path.matches(&path)
                && rule.headers.iter().all(has_header)
                && rule.query.iter().all(has_parameter)
        })?;
        Some(&rule.answer)
    }
}

impl Rule {
    fn compile(spec: &ProbeRule) -> Result<Self, regex::Error> {
        let path = spec
            .path
            .as_ref()
            .and_then(|path| path.value.as_deref())
            .unwrap_or("/");
        let named = |name: &str, value: &str, type_| {
            let regex = type_ == Some(ValueMatchType::RegularExpression);
            Ok((
                name.to_owned(),
                if regex {
                    Pattern::regex(value)?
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
            path: match spec.path.as_ref().and_then(|path| path.type_) {
                Some(PathMatchType::Exact) => Pattern::Exact(path.into()),
                Some(PathMatchType::RegularExpression) => Pattern::regex(path)?,
                Some(PathMatchType::PathPrefix) | None => {
                    Pattern::Segments(path.trim_end_matches('/').into())
                }
            },
            headers: spec
                .headers
                .iter()
                .map(|wanted| named(&wanted.name, &wanted.value, wanted.type_))
                .collect::<Result<_, regex::Error>>()?,
            query: spec
                .query_params
                .iter()
                .map(|wanted| named(&wanted.name, &wanted.value, wanted.type_))
                .collect::<Result<_, regex::Error>>()?,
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

    fn matches_everything(&self) -> bool {
        let any_path = ["/", "/a", "/Z9/y.x"]
            .iter()
            .all(|path| self.path.matches(path.as_bytes()));
        any_path && self.method.is_none() && self.headers.is_empty() && self.query.is_empty()
    }
}

impl Pattern {
    fn regex(text: &str) -> Result<Self, regex::Error> {
        // Go's \w and \d are ASCII, and so are these without Unicode; \p classes need it.
        let build = |unicode| {
            RegexBuilder::new(text)
                .unicode(unicode)
                .size_limit(REGEX_BYTES)
                .dfa_size_limit(REGEX_BYTES)
                .build()
        };
        build(false).or_else(|_| build(true)).map(Self::Regex)
    }

    fn matches(&self, value: &[u8]) -> bool {
        match self {
            Self::Exact(wanted) => wanted.as_bytes() == value,
            Self::Segments(prefix) => value
                .strip_prefix(prefix.as_bytes())
                .is_some_and(|rest| matches!(rest, [] | [b'/', ..])),
            Self::Regex(regex) => regex.is_match(value),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    fn compile(mut rules: Value) -> (Rules, Vec<String>) {
        for (index, rule) in rules.as_array_mut().unwrap().iter_mut().enumerate() {
            rule["response"] = json!({"body": index.to_string()});
        }
        Rules::compile(&serde_json::from_value::<Vec<ProbeRule>>(rules).unwrap())
    }

    fn hit(rule: Value, target: &str, headers: &[(&str, &[u8])]) -> bool {
        compile(json!([rule]))
            .0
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
    fn a_bad_expression_skips_its_rule_and_the_first_match_wins() {
        let bad = json!({"path": {"type": "RegularExpression", "value": "("}});
        let (rules, warnings) = compile(json!([bad, {"path": {"value": "/a"}}, {}]));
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
