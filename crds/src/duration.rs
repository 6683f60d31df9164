//! Durations as people type them, such as `90s`, `1h30m`, `30min` or `1 day`. That includes all of Go's.

use fundu::{CustomDurationParser, CustomTimeUnit, TimeUnit};
use std::time::Duration;

const UNITS: [CustomTimeUnit; 8] = [
    CustomTimeUnit::with_default(TimeUnit::NanoSecond, &["ns"]),
    CustomTimeUnit::with_default(TimeUnit::MicroSecond, &["us", "µs", "μs"]),
    CustomTimeUnit::with_default(TimeUnit::MilliSecond, &["ms"]),
    CustomTimeUnit::with_default(TimeUnit::Second, &["s", "sec", "secs", "second", "seconds"]),
    CustomTimeUnit::with_default(TimeUnit::Minute, &["m", "min", "mins", "minute", "minutes"]),
    CustomTimeUnit::with_default(TimeUnit::Hour, &["h", "hr", "hrs", "hour", "hours"]),
    CustomTimeUnit::with_default(TimeUnit::Day, &["d", "day", "days"]),
    CustomTimeUnit::with_default(TimeUnit::Week, &["w", "week", "weeks"]),
];
/// Go's limit. Adding as much to a clock's reading cannot overflow.
const LONGEST: Duration = Duration::from_nanos(i64::MAX as u64);

/// A number and one of those units, as a regular expression for the API server's rules.
pub(crate) const TERM_PATTERN: &str =
    "[0-9]*[.]?[0-9]+ *(m|(?i:ms|s|(sec|second|min|minute|hr|hour|day|week)s?|h|d|w)) *";

/// The text is not a positive duration.
#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a positive duration; write it with its unit, as in 90s, 30m, 1h30m or 1d")]
pub struct Error(String);

/// Reads a positive duration, which has to name its units.
pub fn parse(text: &str) -> Result<Duration, Error> {
    let duration = with_units(text).filter(|duration| !duration.is_zero());
    duration.ok_or_else(|| Error(text.chars().take(40).collect()))
}

/// Reads a duration that may also be zero, or a plain number of seconds.
pub fn parse_period(text: &str) -> Option<Duration> {
    let seconds = text.trim().parse::<u32>().ok();
    seconds
        .map(|seconds| Duration::from_secs(seconds.into()))
        .or_else(|| with_units(text))
}

fn with_units(text: &str) -> Option<Duration> {
    let text: String = text.split_whitespace().collect();
    // `M` could be meant as months, and the 30 of `1h30` as minutes or as seconds.
    let mut units = text.split(|character: char| !character.is_alphabetic());
    if units.any(|unit| unit == "M") || !text.ends_with(char::is_alphabetic) {
        return None;
    }
    let parser = CustomDurationParser::builder()
        .time_units(&UNITS)
        .parse_multiple(None)
        .disable_exponent()
        .disable_infinity()
        .build();
    let duration = Duration::try_from(parser.parse(&text.to_lowercase()).ok()?).ok()?;
    (duration <= LONGEST).then_some(duration)
}

/// Seconds in their two largest units, as kubectl shows an age.
pub fn brief(seconds: i64) -> String {
    let seconds = seconds.max(0);
    let parts = [
        (seconds / 86_400, 'd'),
        (seconds / 3600 % 24, 'h'),
        (seconds / 60 % 60, 'm'),
        (seconds % 60, 's'),
    ];
    let shown = parts
        .iter()
        .skip_while(|(count, _)| *count == 0)
        .take(2)
        .filter(|(count, _)| *count > 0);
    if seconds == 0 {
        "0s".into()
    } else {
        shown
            .map(|(count, unit)| format!("{count}{unit}"))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_is_read_as_go_writes_it_and_as_people_do() {
        for (text, seconds) in [
            ("30m", 1800),
            ("1h30m", 5400),
            ("1.5h30m", 7200),
            (".5h", 1800),
            ("24h\n", 86400),
            ("30m1h", 5400),
            ("30min", 1800),
            ("30 Minutes", 1800),
            ("1hr", 3600),
            ("1day", 86400),
            ("1D 12H", 129_600),
        ] {
            assert_eq!(parse(text).unwrap(), Duration::from_secs(seconds), "{text}");
        }
    }

    #[test]
    fn a_period_may_also_be_plain_seconds_or_zero() {
        for (text, seconds) in [
            ("90", Some(90)),
            (" 15m ", Some(900)),
            ("2H", Some(7200)),
            ("1h 30m", Some(5400)),
            ("1d", Some(86_400)),
            ("1.5d1h", Some(133_200)),
            ("0s", Some(0)),
            ("15M", None),
            ("1h30", None),
            ("d", None),
            ("-1", None),
        ] {
            assert_eq!(
                parse_period(text),
                seconds.map(Duration::from_secs),
                "{text}"
            );
        }
    }

    #[test]
    fn the_api_server_takes_the_units_that_the_parser_does() {
        let pattern =
            regex_automata::nfa::thompson::pikevm::PikeVM::new(&format!("^ *({TERM_PATTERN})+$"))
                .unwrap();
        let is_taken = |text: &str| pattern.is_match(&mut pattern.create_cache(), text);
        for text in [
            "1h 30m",
            "1.5 Hours",
            "30MIN",
            "2secs",
            "250ms",
            "1week",
            "15M",
            "1h30",
            "1month",
            "h",
        ] {
            assert_eq!(is_taken(text), parse(text).is_ok(), "{text}");
        }
    }

    #[test]
    fn an_age_has_two_units_at_most() {
        assert_eq!(
            [-1, 59, 900, 3601, 90_061].map(brief),
            ["0s", "59s", "15m", "1h", "1d1h"]
        );
    }

    #[test]
    fn anything_else_is_refused() {
        for text in [
            "",
            "invalid",
            "-1h",
            "0h",
            "1month",
            "30",
            "1,5h",
            "99999999999999999999999h",
        ] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
