//! `enabledPeriod`, with the cron grammar that KubeElasti takes from robfig/cron 3.0.1.

mod cron_fields;

use croner::{
    Cron,
    parser::{CronParser, Seconds, Year},
};
use jiff::{Timestamp, tz::TimeZone};
use std::time::Duration;

/// A recurring period.
#[derive(Clone, Debug)]
pub struct Window {
    cron: Cron,
    zone: TimeZone,
    length: Duration,
}

/// A moment's place in a schedule.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    /// Whether it is inside a period.
    pub inside: bool,
    /// The first time at which that could change.
    pub next_change: Option<Timestamp>,
}

/// One occurrence of a recurring period.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Period {
    /// When it begins.
    pub start: Timestamp,
    /// When it ends.
    pub end: Timestamp,
}

/// Why a period cannot be used. The message follows [`Error::path`].
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it")]
pub enum Error {
    #[error(
        "{0:?} is not valid; write five cron fields (minute, hour, day, month, weekday 0-6) \
         with ranges that ascend, as in \"0 22 * * 1-5\""
    )]
    Schedule(String),
    #[error("names the unknown time zone {1:?}; use an IANA name, as in Europe/Oslo")]
    Zone(&'static str, String),
    #[error("has one time zone in schedule and another in timeZone; remove one")]
    TwoZones,
}

impl Error {
    /// The field that is wrong.
    pub fn path(&self) -> String {
        match self {
            Self::Schedule(_) => "spec.enabledPeriod.schedule".into(),
            Self::Zone(field, _) => format!("spec.enabledPeriod.{field}"),
            Self::TwoZones => "spec.enabledPeriod".into(),
        }
    }
}

impl Window {
    /// Reads a schedule, which may begin with `CRON_TZ=` or `TZ=`. Empty texts take the defaults.
    pub fn new(schedule: &str, zone: &str, length: Duration) -> Result<Self, Error> {
        let mut fields: Vec<&str> = schedule.split_whitespace().collect();
        let prefix = fields
            .first()
            .and_then(|first| first.strip_prefix("CRON_TZ=").or(first.strip_prefix("TZ=")));
        let (field, zone) = match (prefix, zone.trim()) {
            (Some(prefix), zone) if zone.is_empty() || zone.eq_ignore_ascii_case(prefix) => {
                ("schedule", prefix)
            }
            (Some(_), _) => return Err(Error::TwoZones),
            (None, zone) => ("timeZone", zone),
        };
        let zone = match zone {
            "" | "Local" => TimeZone::UTC,
            name => TimeZone::get(name).map_err(|_| Error::Zone(field, name.into()))?,
        };
        if fields.is_empty() {
            fields = vec!["0", "0", "*", "*", "*"];
        }
        let parser = CronParser::builder()
            .seconds(Seconds::Disallowed)
            .year(Year::Disallowed)
            .build();
        let cron = cron_fields::expand(&fields[usize::from(prefix.is_some())..])
            .and_then(|pattern| parser.parse(&pattern).ok());
        Ok(Self {
            cron: cron.ok_or_else(|| Error::Schedule(schedule.into()))?,
            zone,
            length,
        })
    }

    /// The period that `now` is in, or else the next one, if there is any.
    pub fn next_period(&self, now: Timestamp) -> Option<Period> {
        let Position {
            inside,
            next_change,
        } = self.at(now);
        let start = match inside {
            true => next_change?.checked_sub(self.length).ok()?,
            false => next_change?,
        };
        Some(Period {
            start,
            end: start.checked_add(self.length).ok()?,
        })
    }

    /// Whether each period begins before the one before it has ended, for the next eight days or
    /// 200 periods. The schedule then restricts nothing.
    pub fn is_unbroken(&self, now: Timestamp) -> bool {
        let mut covered_until = now;
        for _ in 0..200 {
            let Some(period) = self.latest_period(covered_until) else {
                return false;
            };
            covered_until = period.end;
            if covered_until.duration_since(now).as_hours() >= 8 * 24 {
                break;
            }
        }
        true
    }

    /// The last period to have begun by `time`, unless it has ended.
    fn latest_period(&self, time: Timestamp) -> Option<Period> {
        let whole = Timestamp::from_second(time.as_second()).ok()?;
        let zoned = whole.to_zoned_datetime(self.zone.clone());
        let start = self.cron.find_previous_occurrence(&zoned, true).ok()?;
        let start = start.timestamp();
        let end = start.checked_add(self.length).ok()?;
        (time < end).then_some(Period { start, end })
    }

    /// A time in RFC 3339, with the offset that the schedule's zone then has.
    pub fn local_time(&self, time: Timestamp) -> String {
        let offset = self.zone.to_offset(time);
        time.display_with_offset(offset).to_string()
    }

    /// Where `now` stands in the schedule.
    pub fn at(&self, now: Timestamp) -> Position {
        // The first period that has not ended is the first to start after `now - length`.
        let earliest = now
            .checked_sub(self.length)
            .map_or(0, |time| time.as_second().max(0));
        let earliest = Timestamp::from_second(earliest)
            .unwrap_or_default()
            .to_zoned_datetime(self.zone.clone());
        let start = self
            .cron
            .find_next_occurrence(&earliest, false)
            .ok()
            .map(|start| start.timestamp());

        match start {
            Some(start) if start <= now => Position {
                inside: true,
                next_change: start.checked_add(self.length).ok(),
            },
            _ => Position {
                inside: false,
                next_change: start,
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn window(schedule: &str, zone: &str, hours: u64) -> Result<Window, Error> {
        Window::new(schedule, zone, Duration::from_hours(hours))
    }

    fn january(day_and_time: &str) -> Timestamp {
        format!("2024-01-{day_and_time}Z").parse().unwrap()
    }

    #[test]
    fn periods_are_those_of_kubeelasti() {
        // The 15th is a Monday.
        for (schedule, hours, time, inside) in [
            ("0 0 * * *", 24, "15T12:00:00", true),
            ("", 24, "15T00:00:00", true),
            ("0 0 * * *", 1, "15T12:00:00", false),
            ("0 0 * * *", 168, "15T18:00:00", true),
            ("0 9 * * 1-5", 8, "15T14:00:00", true),
            ("0 9 * * 1-5", 8, "15T18:00:00", false),
            ("0 9 * * 1-5", 8, "13T14:00:00", false),
            ("0 14 * * *", 1, "15T14:05:00", true),
            ("0 9 * * 1-5", 8, "15T08:59:59.9", false),
            ("0 9 * * 1-5", 8, "15T09:00:00", true),
            ("0 9 * * 1-5", 8, "15T16:59:59.9", true),
            ("0 9 * * 1-5", 8, "15T17:00:00", false),
            ("0 22 * * *", 12, "16T09:59:00", true),
            ("0 0 13 * 1", 24, "13T12:00:00", true),
            ("0 0 13 * 1", 24, "15T12:00:00", true),
            ("0 0 13 * 1", 24, "14T12:00:00", false),
            ("0 0 30 2 *", 24, "15T12:00:00", false),
            ("*/15 8-17 * * 1-5", 1, "15T18:44:00", true),
            ("0 0 ? Jan MON,,tue", 24, "16T12:00:00", true),
            ("0 0 */1 * 1", 24, "16T12:00:00", false),
            ("0 0 */2 * 2", 24, "16T12:00:00", true),
            ("0 0 1-31 * 1", 24, "16T12:00:00", true),
            ("0 0 * * 1/2", 24, "14T12:00:00", false),
            ("0 0 * * 1/2", 24, "17T12:00:00", true),
            ("CRON_TZ=Asia/Tokyo 0 9 * * *", 1, "15T00:30:00", true),
            ("TZ=Asia/Tokyo 0 9 * * *\n", 1, "15T09:30:00", false),
        ] {
            assert_eq!(
                window(schedule, "", hours)
                    .unwrap()
                    .at(january(time))
                    .inside,
                inside,
                "{schedule} at {time}"
            );
        }
    }

    #[test]
    fn the_next_change_is_in_the_given_zone() {
        let nights = window("0 22 * * *", "Europe/Oslo", 8).unwrap();
        assert_eq!(
            nights.at(january("15T12:00:00")),
            Position {
                inside: false,
                next_change: Some(january("15T21:00:00"))
            }
        );
        assert_eq!(
            nights.at(january("15T21:00:00")),
            Position {
                inside: true,
                next_change: Some(january("16T05:00:00"))
            }
        );
    }

    #[test]
    fn a_schedule_that_always_or_never_holds_can_be_told() {
        let now = january("15T12:00:00");
        for (schedule, hours, is_unbroken) in [
            ("0 19 * * *", 24, true),
            ("* 19-23 * * *", 24, true),
            ("0 19 * * *", 12, false),
            ("0 19 * * 1-5", 24, false),
            ("0 0 31 2 *", 24, false),
        ] {
            let window = window(schedule, "", hours).unwrap();
            assert_eq!(window.is_unbroken(now), is_unbroken, "{schedule}");
        }
        assert_eq!(window("0 0 31 2 *", "", 24).unwrap().next_period(now), None);

        let nights = window("0 19 * * *", "", 12).unwrap();
        let tonight = Period {
            start: january("15T19:00:00"),
            end: january("16T07:00:00"),
        };
        for now in [now, january("16T03:00:00")] {
            assert_eq!(nights.next_period(now), Some(tonight));
        }
    }

    #[test]
    fn what_kubeelasti_refuses_is_refused() {
        for schedule in [
            "0 0 *",
            "0 0 0 * * *",
            "0 25 * * *",
            "invalid",
            "@daily",
            "0 0 * * 7",
            "0 22-2 * * *",
            "0 0 L * *",
            "0 0 * * 1#2",
            "*/0 * * * *",
            "TZ=UTC",
        ] {
            assert!(
                matches!(window(schedule, "", 1), Err(Error::Schedule(_))),
                "{schedule}"
            );
        }
        assert!(matches!(
            window("", "Oslo", 1),
            Err(Error::Zone("timeZone", _))
        ));
        assert!(matches!(
            window("TZ=UTC 0 0 * * *", "Europe/Oslo", 1),
            Err(Error::TwoZones)
        ));
    }
}
