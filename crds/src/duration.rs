//! Durations as Go writes them, which is how Kubernetes users know them.

use std::time::Duration;

/// The text is not a positive Go duration.
#[derive(Debug, thiserror::Error)]
#[error(
    "{0:?} is not a positive duration; write it with the units h, m, s or ms, as in 90s or 1h30m (a day is 24h)"
)]
pub struct Error(String);

/// Reads a positive duration such as `1h30m`.
pub fn parse(text: &str) -> Result<Duration, Error> {
    match text.trim().parse::<kube::core::Duration>() {
        Ok(parsed) if !parsed.is_negative() && !Duration::from(parsed).is_zero() => {
            Ok(parsed.into())
        }
        _ => Err(Error(text.chars().take(40).collect())),
    }
}

/// Reads a longer time: plain seconds, or a duration that may begin with days, such as `1d12h`.
pub fn parse_period(text: &str) -> Option<Duration> {
    // `M` could be meant as months.
    if text.contains('M') {
        return None;
    }
    let text = text.replace(' ', "").to_lowercase();
    if let Ok(seconds) = text.parse::<u32>() {
        return Some(Duration::from_secs(seconds.into()));
    }
    let go = |text: &str| {
        let parsed: kube::core::Duration = text.parse().ok()?;
        (!parsed.is_negative()).then(|| Duration::from(parsed))
    };
    match text.split_once('d') {
        Some((days, _)) if days.contains(char::is_alphabetic) => None,
        Some((days, "")) => go(&format!("{days}h"))?.checked_mul(24),
        Some((days, rest)) => go(&format!("{days}h"))?
            .checked_mul(24)?
            .checked_add(go(rest)?),
        None => go(&text),
    }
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
    fn go_durations_are_read() {
        for (text, seconds) in [
            ("30m", 1800),
            ("1h30m", 5400),
            ("1.5h30m", 7200),
            (".5h", 1800),
            ("24h\n", 86400),
        ] {
            assert_eq!(parse(text).unwrap(), Duration::from_secs(seconds), "{text}");
        }
    }

    #[test]
    fn a_period_is_seconds_or_a_duration_with_days() {
        for (text, seconds) in [
            ("90", Some(90)),
            (" 15m ", Some(900)),
            ("2H", Some(7200)),
            ("1h 30m", Some(5400)),
            ("1d", Some(86_400)),
            ("1.5d1h", Some(133_200)),
            ("0s", Some(0)),
            ("15M", None),
            ("1h1d", None),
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
            "1d",
            "30",
            "1,5h",
            "99999999999999999999999h",
        ] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
