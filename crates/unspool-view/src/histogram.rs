//! The range and the histogram of any amount of numbers, exactly, in one pass.

use serde_json::{Value as Json, json};
use unspool::DType;
use unspool::Number;

use crate::numbers::each_number;

const BINS: usize = 48;
/// Integers beyond this, such as timestamps, are counted from the first of them, which keeps their last digits.
const LARGE: u128 = 1 << 39;

/// Bins are a power of two wide, so that they merge without error when the range grows.
pub struct Histogram {
    counts: [u64; BINS],
    width: f64,
    /// The number of the first bin, counted from the one that starts at zero.
    first: f64,
    min: f64,
    max: f64,
    sum: f64,
    not_finite: u64,
    of_integers: bool,
    /// What was taken from each number.
    origin: i128,
    /// Of integers of 64 bits, which floats would round.
    ends: Option<[i128; 2]>,
}

impl Histogram {
    pub fn new(of_integers: bool) -> Self {
        let width = if of_integers { 1.0 } else { f64::MIN_POSITIVE };
        let (min, max) = (f64::INFINITY, f64::NEG_INFINITY);
        let (first, sum, not_finite, origin, ends) = Default::default();
        Self { counts: [0; BINS], width, first, min, max, sum, not_finite, of_integers, origin, ends }
    }

    pub fn add_all(&mut self, dtype: DType, bytes: &[u8]) {
        if !matches!(dtype, DType::Int64 | DType::UInt64) {
            return each_number(dtype, bytes, |number| self.add(number));
        }
        for number in (0..).map_while(|at| dtype.number(bytes, at)) {
            let Number::Int(number) = number else { continue };
            if self.ends.is_none() && number.unsigned_abs() > LARGE {
                self.origin = number;
            }
            self.ends = Some(self.ends.map_or([number; 2], |[min, max]| [min.min(number), max.max(number)]));
            self.add((number - self.origin) as f64);
        }
    }

    #[inline]
    pub fn add(&mut self, number: f64) {
        if !number.is_finite() {
            self.not_finite += 1;
            return;
        }
        if number < self.min || number > self.max {
            self.widen(number);
        }
        self.sum += number;
        self.counts[(((number / self.width).floor() - self.first) as usize).min(BINS - 1)] += 1;
    }

    #[cold]
    fn widen(&mut self, number: f64) {
        (self.min, self.max) = (self.min.min(number), self.max.max(number));
        let (mut width, reach) = (self.width, self.min.abs().max(self.max.abs()));
        // The numbers of bins must stay exact as floats.
        while reach / width > 1e12 || (self.max / width).floor() - (self.min / width).floor() >= BINS as f64 {
            width *= 2.0;
        }
        let (first, old) = ((self.min / width).floor(), std::mem::replace(&mut self.counts, [0; BINS]));
        for (bin, count) in old.into_iter().enumerate().filter(|(_, count)| *count > 0) {
            let start = (self.first + bin as f64) * self.width;
            self.counts[(((start / width).floor() - first) as usize).min(BINS - 1)] += count;
        }
        (self.width, self.first) = (width, first);
    }

    /// Null if it has seen nothing. Bins start from `origin`. That and the `ends` of integers are text, to stay exact.
    pub fn json(&self) -> Json {
        let count: u64 = self.counts.iter().sum();
        let used = self.counts.iter().rposition(|&count| count > 0).map_or(0, |last| last + 1);
        if count + self.not_finite == 0 {
            return Json::Null;
        }
        let (origin, ends) =
            (self.origin as f64, self.ends.unwrap_or([self.min, self.max].map(|it| it as i128)));
        json!({
            "counts": self.counts[..used],
            "start": self.first * self.width,
            "width": self.width,
            "min": origin + self.min,
            "max": origin + self.max,
            "mean": origin + self.sum / count as f64,
            "not_finite": self.not_finite,
            "origin": self.origin.to_string(),
            "ends": self.of_integers.then(|| ends.map(|it| it.to_string())),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_number_lies_in_its_bin() {
        let wave = |scale: f64, shift: f64| {
            (0..500).map(|n| f64::from(n).sin() * f64::from(n) * scale + shift).collect()
        };
        let cases: [Vec<f64>; 5] =
            [wave(1.0, 0.0), wave(1e-9, 0.0), wave(1e3, 1e18), vec![0.0, -1.0, 3e38, -3e38], vec![7.5; 3]];
        for numbers in cases {
            let mut histogram = Histogram::new(false);
            numbers.iter().for_each(|&number| histogram.add(number));
            for (bin, &count) in histogram.counts.iter().enumerate() {
                let start = (histogram.first + bin as f64) * histogram.width;
                let within =
                    numbers.iter().filter(|number| (start..start + histogram.width).contains(number));
                assert_eq!(count, within.count() as u64);
            }
        }
    }
}
