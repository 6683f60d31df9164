//! Turns resource-seconds into hours, and those into money.

use clap::Args;
use elasti_crds::savings::Resources;
use serde::Serialize;

const SECONDS_IN_HOUR: f64 = 3600.0;

#[derive(Args, Clone, Copy)]
pub(super) struct Prices {
    /// The price of a core for an hour, in any currency
    #[arg(long, value_name = "PRICE", value_parser = price)]
    cpu_price: Option<f64>,
    /// The price of a GiB of memory for an hour
    #[arg(long, value_name = "PRICE", value_parser = price)]
    memory_price: Option<f64>,
    /// The price of a GPU for an hour
    #[arg(long, value_name = "PRICE", value_parser = price)]
    gpu_price: Option<f64>,
}

fn price(text: &str) -> Result<f64, &'static str> {
    let number = text.trim_matches([' ', '$', '€', '£']).parse().ok();
    number
        .filter(|price: &f64| price.is_finite() && *price >= 0.0)
        .ok_or("write a number with a decimal point and no comma, as in 0.04")
}

/// Requests over time. Scripts read these fields: add to them, and change none.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Hours {
    pub(super) cpu_core_hours: f64,
    pub(super) memory_gib_hours: f64,
    pub(super) gpu_hours: f64,
    /// What those cost, if any price is given.
    pub(super) cost: Option<f64>,
}

impl Prices {
    pub(super) fn hours(self, resource_seconds: Resources) -> Hours {
        let hours = [
            resource_seconds.millicores as f64 / 1000.0,
            resource_seconds.mebibytes as f64 / 1024.0,
            resource_seconds.gpus as f64,
        ]
        .map(|seconds| seconds / SECONDS_IN_HOUR);
        let prices = [self.cpu_price, self.memory_price, self.gpu_price];
        let costs = prices
            .iter()
            .zip(hours)
            .filter_map(|(price, hours)| Some((*price)? * hours));
        let [cpu_core_hours, memory_gib_hours, gpu_hours] = hours.map(rounded);
        Hours {
            cpu_core_hours,
            memory_gib_hours,
            gpu_hours,
            cost: costs.reduce(|sum, cost| sum + cost).map(rounded),
        }
    }
}

/// To four places.
pub(super) fn rounded(number: f64) -> f64 {
    (number * 1e4).round() / 1e4
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_price_is_read_as_people_type_it_unless_it_is_ambiguous() {
        assert_eq!(["$0.04", "0.04 €", ".04"].map(price), [Ok(0.04); 3]);
        assert!(["0,04", "-1", "NaN"].map(price).iter().all(Result::is_err));
    }
}
