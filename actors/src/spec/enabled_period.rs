//! Reads `spec.enabledPeriod`.

use crate::runtime::clock;
use elasti_core::window::Window;
use elasti_crds::{BadField, EnabledPeriod, duration};
use elasti_watch::text::brief;
use jiff::Timestamp;

/// The start and end of one period.
#[derive(serde::Serialize)]
pub struct NextPeriod {
    /// When it begins, or began.
    pub start: String,
    /// When it ends.
    pub end: String,
}

/// The period that is going on, or else the next one. The times are in the schedule's zone.
pub fn next_period(period: &EnabledPeriod) -> Option<NextPeriod> {
    let window = parse(period).ok()?;
    let next = window.next_period(clock::for_core(k8s_openapi::jiff::Timestamp::now()))?;
    Some(NextPeriod {
        start: window.local_time(next.start),
        end: window.local_time(next.end),
    })
}

/// The schedule, or why it cannot be used.
pub(crate) fn parse(period: &EnabledPeriod) -> Result<Window, BadField> {
    let length = period
        .duration
        .as_deref()
        .filter(|text| !text.trim().is_empty());
    let length = duration::parse(length.unwrap_or("24h"))
        .map_err(|error| BadField::new("spec.enabledPeriod.duration", error))?;
    let schedule = period.schedule.as_deref().unwrap_or_default();
    let zone = period.time_zone.as_deref().unwrap_or_default();
    Window::new(schedule, zone, length)
        .map_err(|error| BadField::new(error.path(), brief(&error.to_string())))
}

/// Says so if a period restricts nothing or allows nothing, unless that is plainly meant.
pub(crate) fn warning(
    period: &EnabledPeriod,
    window: &Window,
    now: Timestamp,
) -> Option<&'static str> {
    if window.next_period(now).is_none() {
        Some(
            "spec.enabledPeriod.schedule names a day that never comes, so the workload never sleeps; \
             correct its day or month",
        )
    } else if period.schedule.is_some() && window.is_unbroken(now) {
        Some(
            "spec.enabledPeriod has no gaps, so the workload may sleep at any hour; give the start \
             as schedule and the length as duration, as in \"0 19 * * *\" and 12h",
        )
    } else {
        None
    }
}
