//! Reads an entry of `awakeHours`: days, times and a zone, in that order. Each may be left out.

use super::{AwakeHours, MINUTES_IN_DAY};
use jiff::tz::TimeZone;
use std::str::FromStr;

const DAYS: [&str; 7] = [
    "monday",
    "tuesday",
    "wednesday",
    "thursday",
    "friday",
    "saturday",
    "sunday",
];

/// Why an entry cannot be used. The message follows the entry's path.
#[derive(Debug, PartialEq, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it")]
pub enum Error {
    #[error("has {0:?} for its days; write them as in \"Mon-Fri 08:00-19:00\" or \"Sat,Sun\"")]
    Days(String),
    #[error(
        "has {0:?} for its times; write a start and another end, each with its minutes, as in 08:00-19:00"
    )]
    Times(String),
    #[error("has {0:?} for its time zone; use an IANA name, as in Europe/Berlin, or UTC")]
    Zone(String),
    #[error("has no days and no times; write it as in \"Mon-Fri 08:00-19:00 Europe/Berlin\"")]
    Empty,
}

impl FromStr for AwakeHours {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        // Word processors turn a hyphen into a dash.
        let text = text.replace(['–', '—'], "-");
        let mut words = Vec::from_iter(text.split_whitespace());
        let zone = words
            .pop_if(|word| is_zone(word))
            .map_or(Ok(TimeZone::UTC), zone)?;

        let text = words.join(" ").to_lowercase().replace(" to ", "-");
        let (day_text, time_text) =
            text.split_at(text.find(char::is_numeric).unwrap_or(text.len()));
        let (start, end) = match time_text {
            "" if day_text.is_empty() => return Err(Error::Empty),
            "" => (0, MINUTES_IN_DAY),
            _ => times(time_text).ok_or_else(|| Error::Times(time_text.into()))?,
        };
        Ok(Self {
            days: days(day_text).ok_or_else(|| Error::Days(day_text.trim().into()))?,
            start,
            end,
            zone,
        })
    }
}

/// Whether the last word is meant as a zone, even if there is no such zone.
fn is_zone(word: &str) -> bool {
    let word = word.to_lowercase();
    let is_other =
        ["am", "pm"].contains(&word.as_str()) || word.contains(',') || days(&word).is_some();
    let is_name = word.chars().all(char::is_alphabetic) || word.contains(['/', '+']);
    is_name && !is_other
}

/// An abbreviation is refused: `EST` is a zone, but one without daylight saving.
fn zone(name: &str) -> Result<TimeZone, Error> {
    let is_whole_name = name.contains('/') || name.eq_ignore_ascii_case("UTC");
    let zone = TimeZone::get(name).ok().filter(|_| is_whole_name);
    zone.ok_or_else(|| Error::Zone(name.into()))
}

/// Reads lowercase text such as `mon-fri` or `mon, wed-fri`.
fn days(text: &str) -> Option<[bool; 7]> {
    let day = |name: &str| {
        DAYS.iter()
            .position(|day| name.len() >= 2 && day.starts_with(name))
    };
    let mut days = [false; 7];
    for range in text.replace(' ', "").trim_end_matches(',').split(',') {
        let (first, last) = match range {
            "" | "daily" | "everyday" => (0, 6),
            "weekdays" => (0, 4),
            "weekends" => (5, 6),
            _ => {
                let (first, last) = range.split_once('-').unwrap_or((range, range));
                (day(first)?, day(last)?)
            }
        };
        if range.is_empty() && text.contains(',') {
            return None;
        }
        for offset in 0..=(last + 7 - first) % 7 {
            days[(first + offset) % 7] = true;
        }
    }
    Some(days)
}

/// The start and the end, in minutes after the first day's midnight.
fn times(text: &str) -> Option<(i32, i32)> {
    let text = text.replace(' ', "");
    let (start, end) = text.split_once('-')?;
    let (start, end) = (minutes(start)?, minutes(end)?);
    // `8:00-7pm` could begin in the morning or in the evening.
    let is_one_clock = text.matches('m').count() != 1;
    let is_plain = is_one_clock && start != end && start < MINUTES_IN_DAY;
    is_plain.then_some((
        start,
        if end < start {
            end + MINUTES_IN_DAY
        } else {
            end
        },
    ))
}

/// Reads `08:00`, `24:00`, `8am` or `7:30pm`. A bare hour is refused, since `9-5` would not mean until 05:00.
fn minutes(text: &str) -> Option<i32> {
    let half_day = [("am", 0), ("pm", 12)]
        .into_iter()
        .find_map(|(suffix, hours)| Some((text.strip_suffix(suffix)?, hours)));
    let (hour, minute) = match half_day {
        Some((clock, _)) => clock.split_once(':').unwrap_or((clock, "00")),
        None => text.split_once(':')?,
    };
    let number = |digits: &str| digits.parse::<u8>().ok().map(i32::from);
    let minute = number(minute).filter(|number| *number < 60 && minute.len() == 2)?;
    let hour = match half_day {
        Some((_, hours)) => number(hour).filter(|hour| (1..=12).contains(hour))? % 12 + hours,
        None => number(hour)?,
    };
    Some(hour * 60 + minute).filter(|minutes| *minutes <= MINUTES_IN_DAY)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<AwakeHours, Error> {
        text.parse()
    }

    #[test]
    fn an_entry_is_read_as_people_type_it() {
        for (typed, clean) in [
            (
                " mon – FRI  8:00 – 19:00 europe/berlin\r\n",
                "Mon-Fri 08:00-19:00 Europe/Berlin",
            ),
            ("Monday to Friday 8am to 7:30 PM", "Mon-Fri 08:00-19:30 UTC"),
            ("Weekdays, 12am-12pm", "Mon,Tue,Wed-Fri 00:00-12:00"),
            ("Fri-Mon", "Mon, Fri, weekends 00:00-24:00"),
            ("daily 18:00-00:00", "18:00-24:00"),
            (
                "Tues, Thurs America/Port-au-Prince",
                "Tue,Thu America/Port-au-Prince",
            ),
        ] {
            assert_eq!(read(typed).unwrap(), read(clean).unwrap(), "{typed}");
        }
    }

    #[test]
    fn what_is_wrong_or_ambiguous_is_named() {
        for times in [
            "9-5",
            "08:00",
            "08:00-08:00",
            "24:00-06:00",
            "08:00-25:00",
            "8:00-7pm",
            "8:5-9:00",
        ] {
            assert_eq!(
                read(&format!("Mon {times}")),
                Err(Error::Times(times.into()))
            );
        }
        for zone in ["Berlin", "EST", "Europe/Bonn", "UTC+2"] {
            assert_eq!(
                read(&format!("08:00-19:00 {zone}")),
                Err(Error::Zone(zone.into()))
            );
        }
        for days in ["mon-fry", "t", "mon,,fri", "mon fri"] {
            assert_eq!(
                read(&format!("{days} 08:00-19:00")),
                Err(Error::Days(days.into()))
            );
        }
        assert_eq!(
            ["", "Europe/Berlin"].map(read),
            [Err(Error::Empty), Err(Error::Empty)]
        );
    }
}
