//! A row of the report, and how its numbers are shown to people.

use crate::commands::prices::{Hours, Prices, rounded};
use elasti_crds::record::Usage;
use serde::Serialize;

/// One of the fields of [`Hours`].
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Measure {
    Cost,
    CpuCoreHours,
    MemoryGibHours,
    GpuHours,
}

impl Measure {
    const ALL: [Self; 4] = [
        Self::Cost,
        Self::CpuCoreHours,
        Self::MemoryGibHours,
        Self::GpuHours,
    ];

    /// The first of which there is any.
    pub(super) fn choose(total: Usage, prices: Prices) -> Self {
        let hours = prices.hours(total.reserved.plus(total.saved, 1.0));
        Self::ALL
            .into_iter()
            .find(|measure| measure.of(hours) > 0.0)
            .unwrap_or(Self::CpuCoreHours)
    }

    /// Those that are worth a column.
    pub(super) fn in_use(total: &Row) -> Vec<Self> {
        let is_used = |measure: &Self| *measure == Self::CpuCoreHours || total.size(*measure) > 0.0;
        Self::ALL.into_iter().filter(is_used).collect()
    }

    pub(super) fn of(self, hours: Hours) -> f64 {
        match self {
            Self::Cost => hours.cost.unwrap_or(0.0),
            Self::CpuCoreHours => hours.cpu_core_hours,
            Self::MemoryGibHours => hours.memory_gib_hours,
            Self::GpuHours => hours.gpu_hours,
        }
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Cost => "cost",
            Self::CpuCoreHours => "core-hours",
            Self::MemoryGibHours => "GiB-hours",
            Self::GpuHours => "GPU-hours",
        }
    }
}

/// A namespace, a label's value, a day, or all of them.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Row {
    pub(super) name: String,
    /// What pods have held.
    pub(super) reserved: Hours,
    /// What sleeping and dozing have given back.
    pub(super) saved: Hours,
    /// The part of `reserved` that a dry run would have given back.
    pub(super) dry_run: Hours,
    /// `saved` over the sum of the first two, from 0 to 1.
    pub(super) share: Option<f64>,
}

impl Row {
    pub(super) fn new(name: String, usage: Usage, prices: Prices, measure: Measure) -> Self {
        let mut row = Self {
            name,
            reserved: prices.hours(usage.reserved),
            saved: prices.hours(usage.saved),
            dry_run: prices.hours(usage.dry_run),
            share: None,
        };
        let size = row.size(measure);
        row.share = (size > 0.0).then(|| rounded(measure.of(row.saved) / size));
        row
    }

    /// Some of this row's hours, as people read them.
    pub(super) fn show_part(&self, hours: Hours, measure: Measure) -> String {
        amount(measure.of(hours), self.size(measure))
    }

    /// What would have been reserved without Elasti.
    pub(super) fn size(&self, measure: Measure) -> f64 {
        measure.of(self.reserved) + measure.of(self.saved)
    }
}

/// A number among others that add up to `total`. Small ones have two places. Large ones are whole, with commas
/// between their thousands.
pub(super) fn amount(number: f64, total: f64) -> String {
    if total < 1000.0 {
        return format!("{number:.2}");
    }
    let digits = format!("{number:.0}");
    let thousands = digits
        .as_bytes()
        .rchunks(3)
        .rev()
        .map(String::from_utf8_lossy);
    Vec::from_iter(thousands).join(",")
}

pub(super) fn percent(share: Option<f64>) -> String {
    share.map_or("-".into(), |share| format!("{:.0}%", share * 100.0))
}
