//! `awakeHours`: weekly times at which a workload is kept awake, such as `Mon-Fri 08:00-19:00 Europe/Berlin`.

mod parse;

pub use parse::Error;

use super::window::Period;
use jiff::{Timestamp, civil::Date, tz::TimeZone};
use std::time::Duration;

const MINUTES_IN_DAY: i32 = 24 * 60;
/// What a start is taken to need until one has been timed.
const UNTIMED_START: Duration = Duration::from_mins(1);
/// On top of five quarters of the last start.
const MARGIN: Duration = Duration::from_secs(5);
const LONGEST_LEAD: Duration = Duration::from_hours(1);

/// One entry of the list.
#[derive(Clone, Debug, PartialEq)]
pub struct AwakeHours {
    /// Whether the hours begin on each day, from Monday.
    days: [bool; 7],
    /// In minutes after that day's midnight, on the wall clock. The end may be on the next day.
    start: i32,
    end: i32,
    zone: TimeZone,
}

/// How long before the hours a wake begins, so that the workload is ready in time.
pub(crate) fn lead(last_wake: Option<Duration>) -> Duration {
    let start = last_wake.unwrap_or(UNTIMED_START).min(LONGEST_LEAD);
    (start + start / 4 + MARGIN).min(LONGEST_LEAD)
}

impl AwakeHours {
    /// The hours that `now` is in, or else the next ones.
    pub fn next_period(&self, now: Timestamp) -> Option<Period> {
        let yesterday = self.zone.to_datetime(now).date().yesterday().ok()?;
        let dates = std::iter::successors(Some(yesterday), |date| date.tomorrow().ok());
        dates
            .take(9)
            .filter_map(|date| self.period_on(date))
            .find(|period| now < period.end)
    }

    /// A time in RFC 3339, with the offset that the entry's zone then has.
    pub fn local_time(&self, time: Timestamp) -> String {
        time.display_with_offset(self.zone.to_offset(time))
            .to_string()
    }

    /// A time that daylight saving skips or repeats is read so that the hours are longer.
    fn period_on(&self, date: Date) -> Option<Period> {
        let weekday = date.weekday().to_monday_zero_offset() as usize;
        let at = |minutes: i32| {
            let date = if minutes < MINUTES_IN_DAY {
                date
            } else {
                date.tomorrow().ok()?
            };
            let time = date.at((minutes / 60 % 24) as i8, (minutes % 60) as i8, 0, 0);
            Some(self.zone.to_ambiguous_timestamp(time))
        };
        let period = Period {
            start: at(self.start)?.earlier().ok()?,
            end: at(self.end)?.later().ok()?,
        };
        self.days[weekday].then_some(period)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The start and end, in UTC, of the hours that hold at a time or come next.
    fn next(text: &str, now: &str) -> String {
        let hours: AwakeHours = text.parse().unwrap();
        let period = hours
            .next_period(format!("2026-{now}Z").parse().unwrap())
            .unwrap();
        let [start, end] = [period.start, period.end].map(|time| time.to_string());
        format!("{} to {}", &start[5..16], &end[5..16])
    }

    #[test]
    fn hours_hold_from_their_start_until_their_end_and_skip_other_days() {
        // The 2nd of January is a Friday.
        let office = "Mon-Fri 08:00-19:00 Europe/Berlin";
        assert_eq!(next(office, "01-02T17:59:59"), "01-02T07:00 to 01-02T18:00");
        assert_eq!(next(office, "01-02T18:00:00"), "01-05T07:00 to 01-05T18:00");
        assert_eq!(
            next("Fri 08:00-09:00", "01-02T09:00:00"),
            "01-09T08:00 to 01-09T09:00"
        );
        assert_eq!(
            next("Sat-Sun", "01-02T12:00:00"),
            "01-03T00:00 to 01-04T00:00"
        );
    }

    #[test]
    fn hours_past_midnight_belong_to_the_day_on_which_they_begin() {
        let night = "Fri 22:00-06:00";
        assert_eq!(next(night, "01-02T03:00:00"), "01-02T22:00 to 01-03T06:00");
        assert_eq!(next(night, "01-03T03:00:00"), "01-02T22:00 to 01-03T06:00");
    }

    #[test]
    fn hours_follow_the_wall_clock_through_daylight_saving() {
        // Berlin's clocks skip 02:00 to 03:00 on the 29th of March, and repeat it on the 25th of October.
        for (text, now, period) in [
            (
                "08:00-19:00",
                "03-28T20:00:00",
                "03-29T06:00 to 03-29T17:00",
            ),
            (
                "22:00-06:00",
                "03-28T20:00:00",
                "03-28T21:00 to 03-29T04:00",
            ),
            (
                "22:00-06:00",
                "10-24T19:00:00",
                "10-24T20:00 to 10-25T05:00",
            ),
            (
                "02:30-04:00",
                "03-28T20:00:00",
                "03-29T00:30 to 03-29T02:00",
            ),
            (
                "02:15-02:45",
                "10-24T20:00:00",
                "10-25T00:15 to 10-25T01:45",
            ),
        ] {
            assert_eq!(
                next(&format!("{text} Europe/Berlin"), now),
                period,
                "{text}"
            );
        }
    }

    #[test]
    fn a_wake_begins_early_by_more_than_the_last_one_took() {
        let seconds = |last: Option<u64>| lead(last.map(Duration::from_secs)).as_secs();
        assert_eq!(
            [None, Some(0), Some(240), Some(u64::MAX)].map(seconds),
            [80, 5, 305, 3600]
        );
    }
}
