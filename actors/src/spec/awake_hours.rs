//! Reads `spec.awakeHours`.

use super::enabled_period::NextPeriod;
use crate::runtime::clock;
use elasti_core::awake_hours::AwakeHours;
use elasti_crds::BadField;
use elasti_watch::text::brief;

/// The entries, or why one cannot be used.
pub(crate) fn parse(entries: &[String]) -> Result<Vec<AwakeHours>, BadField> {
    let parse_one = |(index, entry): (usize, &String)| {
        let parsed = entry.parse::<AwakeHours>();
        parsed.map_err(|error| {
            BadField::new(
                format!("spec.awakeHours[{index}]"),
                brief(&error.to_string()),
            )
        })
    };
    entries.iter().enumerate().map(parse_one).collect()
}

/// The hours that are going on, or else the next ones. The times are in their entry's zone.
pub fn next_awake_hours(entries: &[String]) -> Option<NextPeriod> {
    let now = clock::for_core(k8s_openapi::jiff::Timestamp::now());
    let entries = parse(entries).ok()?;
    let periods = entries
        .iter()
        .filter_map(|hours| Some((hours, hours.next_period(now)?)));
    let (hours, next) = periods.min_by_key(|(_, period)| period.start)?;
    Some(NextPeriod {
        start: hours.local_time(next.start),
        end: hours.local_time(next.end),
    })
}
