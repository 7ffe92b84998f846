//! Estimates a figure's mean from many runs, with its confidence interval.

use serde::{Serialize, Serializer};
use serde_json::json;
use statrs::distribution::{ContinuousCDF, StudentsT};

const CONFIDENCE: f64 = 0.95;

/// The values that one figure has had so far. It takes the same memory for any number of them.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Estimate {
    pub(crate) runs: u64,
    pub(crate) runs_above_zero: u64,
    pub(crate) mean: f64,
    /// The sum of the squared distances from the mean, by Welford's method.
    squares: f64,
    min: f64,
    max: f64,
}

impl Default for Estimate {
    fn default() -> Self {
        Self { runs: 0, runs_above_zero: 0, mean: 0.0, squares: 0.0, min: f64::INFINITY, max: f64::NEG_INFINITY }
    }
}

impl Estimate {
    pub(crate) fn add(&mut self, value: f64) {
        self.runs += 1;
        self.runs_above_zero += u64::from(value > 0.0);
        let distance = value - self.mean;
        self.mean += distance / self.runs as f64;
        self.squares += distance * (value - self.mean);
        self.min = self.min.min(value);
        self.max = self.max.max(value);
    }

    /// Half the width of the interval, by Student's t. One run gives none.
    pub(crate) fn margin(&self) -> Option<f64> {
        let freedom = self.runs as f64 - 1.0;
        let quantile = StudentsT::new(0.0, 1.0, freedom).ok()?.inverse_cdf(0.5 + CONFIDENCE / 2.0);
        Some(quantile * (self.squares / freedom / self.runs as f64).sqrt())
    }
}

impl Serialize for Estimate {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { runs, runs_above_zero, mean, min, max, .. } = *self;
        let [low, high] = [-1.0, 1.0].map(|side| self.margin().map(|margin| mean + side * margin));
        json!({ "runs": runs, "runs_above_zero": runs_above_zero, "mean": mean, "low": low, "high": high, "min": min, "max": max })
            .serialize(serializer)
    }
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;
    use crate::random::random_for;

    fn estimate(values: impl IntoIterator<Item = f64>) -> Estimate {
        let mut estimate = Estimate::default();
        for value in values {
            estimate.add(value);
        }
        estimate
    }

    #[test]
    fn the_interval_is_that_of_the_tables() {
        // With four degrees of freedom, t is 2.776. The standard error of these values is the root of a half.
        let five = estimate([1.0, 2.0, 3.0, 4.0, 5.0]);
        assert_eq!(five.mean, 3.0);
        assert!((five.margin().unwrap() - 2.776 * 0.5f64.sqrt()).abs() < 0.001);
        assert_eq!((estimate([7.0]).margin(), estimate([7.0, 7.0]).margin()), (None, Some(0.0)));
    }

    #[test]
    fn the_interval_holds_the_true_mean_in_nineteen_of_twenty_samples() {
        let random = &mut random_for("estimates", 1);
        let mut hits = 0;
        for _ in 0..1000 {
            let values: [f64; 10] = random.random();
            let sample = estimate(values);
            hits += u32::from((sample.mean - 0.5).abs() <= sample.margin().unwrap());
        }
        assert!((925..=970).contains(&hits), "{hits}");
    }
}
