//! What each field holds over many records: a histogram or the most frequent values, and how often it is missing.

use std::collections::{BTreeMap, HashMap};
use std::sync::Mutex;

use serde_json::{Value as Json, json};
use unspool::Number;
use unspool::{Array, DType, Field, Value};
use unspool_audio::{AudioFormat, Header};

use crate::cell::each_leaf;
use crate::conditions::searched_as;
use crate::declared::is_image;
use crate::histogram::Histogram;
use crate::http::{Answer, Request};
use crate::job::{Progress, lock};
use crate::numbers::is_float;
use crate::source::{Selection, Source};
use crate::text::{shortened, text_of};

/// Different values that are counted for a field. Beyond them, the rarer half is forgotten.
const COUNTED: usize = 2048;
const LONGEST_TEXT: usize = 200;
const LISTED: usize = 8;
/// Below this, the lengths of texts say little.
const SHORT_TEXT: usize = 40;
/// With more different numbers than this, a histogram says more than a list.
const FEW: usize = 12;

pub struct FieldStatistics {
    field: Field,
    missing: u64,
    numbers: Histogram,
    /// By their units.
    lengths: BTreeMap<&'static str, Histogram>,
    longest: usize,
    counts: HashMap<Vec<u8>, u64>,
    total: u64,
    forgot: bool,
    has_long: bool,
}

impl FieldStatistics {
    fn new(field: &Field) -> Self {
        let (field, numbers) = (field.clone(), Histogram::new(!is_float(field.dtype())));
        let (missing, lengths, longest, counts, total, forgot, has_long) = Default::default();
        Self { field, missing, numbers, lengths, longest, counts, total, forgot, has_long }
    }

    fn see_length(&mut self, unit: &'static str, length: f64) {
        self.lengths.entry(unit).or_insert_with(|| Histogram::new(unit != "seconds")).add(length);
    }

    fn see(&mut self, value: Value<'_>) {
        let varies =
            self.field.shape().first() == Some(&None) && (self.field.has_steps() || !is_image(&self.field));
        let len = match &value {
            Value::Missing => return self.missing += 1,
            Value::Array(array) => array.shape().first().copied(),
            Value::List(items) => Some(items.len()),
            Value::Sparse(sparse) => Some(sparse.steps().len()),
            _ => None,
        };
        match (len.filter(|_| varies), self.field.has_steps(), self.field.rate()) {
            (Some(len), true, _) => self.see_length("steps", len as f64),
            (Some(len), _, Some(rate)) => self.see_length("seconds", len as f64 / f64::from(rate)),
            (Some(len), ..) => self.see_length("items", len as f64),
            _ => {}
        }
        each_leaf(value, &mut |leaf| match leaf {
            Value::Sparse(sparse) => self.see_numbers(&sparse.joined().1),
            Value::Array(array) => self.see_numbers(&array),
            leaf if let Some(text) = text_of(&leaf) => self.see_text(text),
            Value::Bytes(bytes) | Value::Document(_, bytes) => {
                self.has_long = true;
                match AudioFormat::of(bytes).and_then(|_| Header::read(bytes).ok()) {
                    Some(header) => self.see_length("seconds", header.seconds()),
                    None => self.see_length("bytes", bytes.len() as f64),
                }
            }
            _ => {}
        });
    }

    fn see_numbers(&mut self, array: &Array<'_>) {
        let dtype = array.dtype();
        self.numbers.add_all(dtype, array.bytes());
        if !is_float(dtype) && searched_as(&self.field).is_some() {
            for number in (0..).map_while(|at| dtype.number(array.bytes(), at)) {
                match number {
                    _ if self.counts.len() > FEW && self.field.class_names().is_none() => break,
                    Number::Int(number) => self.count(&number.to_le_bytes()),
                    Number::Float(_) => {}
                }
            }
        }
    }

    fn see_text(&mut self, text: &str) {
        let length = text.chars().count();
        self.see_length("characters", length as f64);
        (self.longest, self.has_long) = (self.longest.max(length), self.has_long || length > LONGEST_TEXT);
        if !self.has_long {
            self.count(text.as_bytes());
        }
    }

    fn count(&mut self, key: &[u8]) {
        self.total += 1;
        if let Some(count) = self.counts.get_mut(key) {
            *count += 1;
            return;
        }
        if self.counts.len() == COUNTED {
            let mut counts: Vec<u64> = self.counts.values().copied().collect();
            let median = *counts.select_nth_unstable(COUNTED / 2).1;
            self.counts.retain(|_, count| *count > median);
            self.forgot = true;
        }
        self.counts.insert(key.to_vec(), 1);
    }

    fn json(&self) -> Json {
        let mut json = json!({"name": self.field.name(), "missing": self.missing});
        let is_text = matches!(self.field.dtype(), DType::Bytes | DType::Str);
        let is_listed = is_text || self.counts.len() <= FEW || self.field.class_names().is_some();
        let telling = self
            .lengths
            .iter()
            .filter(|it| *it.0 != "characters" || self.has_long || self.longest > SHORT_TEXT);
        json["lengths"] = telling.map(|(unit, lengths)| json!([unit, lengths.json()])).collect();
        if is_listed && !self.has_long && !self.counts.is_empty() {
            let mut top: Vec<_> = self.counts.iter().collect();
            top.sort_by(|a, b| b.1.cmp(a.1).then(a.0.cmp(b.0)));
            let entry = |(key, count): &(&Vec<u8>, &u64)| match <[u8; 16]>::try_from(&key[..]) {
                Ok(bytes) if !is_text => json!([self.number_text(i128::from_le_bytes(bytes)), count]),
                _ => json!([shortened(&String::from_utf8_lossy(key), LONGEST_TEXT), count]),
            };
            json["top"] = top.iter().take(if top.len() <= FEW { FEW } else { LISTED }).map(entry).collect();
            json["distinct"] = json!((!self.forgot).then_some(self.counts.len()));
            json["total"] = self.total.into();
        } else {
            json["numbers"] = self.numbers.json();
        }
        json
    }

    fn number_text(&self, number: i128) -> String {
        let class =
            self.field.class_names().zip(usize::try_from(number).ok()).and_then(|(names, at)| names.get(at));
        match (class, self.field.dtype()) {
            (Some(name), _) => name.clone(),
            (_, DType::Bool) => (number != 0).to_string(),
            _ => number.to_string(),
        }
    }
}

/// Of the sample that the schema came from, or with `all` of every record.
pub fn statistics(source: &Source, request: &Request) -> Answer {
    let all = request.optional("all")?.unwrap_or(false);
    let job = source.statistics.get((all, source.count().is_some()), || {
        let (dataset, limit) = (source.filtered(), source.limit);
        let fields = dataset.schema().fields();
        let selection = Selection::new(dataset, &fields.iter().map(Field::name).collect::<Vec<_>>())?;
        let mut batches = if all { selection.dataset.chunks() } else { selection.dataset.sampled() };
        let step = move |progress: &Mutex<Progress<Vec<FieldStatistics>>>| {
            let Some(batch) = batches.next().transpose()? else { return Ok(false) };
            let mut progress = lock(progress);
            let rows = (batch.len() as u64).min(limit - progress.passed);
            for (statistics, column) in progress.found.iter_mut().zip(batch.columns()) {
                let is_one_image = is_image(&statistics.field) && !statistics.field.has_steps();
                (0..rows as usize).for_each(|row| match column.value(row) {
                    Value::List(items) if is_one_image && items.len() == 0 => statistics.see(Value::Missing),
                    value => statistics.see(value),
                });
            }
            progress.passed += rows;
            Ok(progress.passed < limit)
        };
        Ok((fields.iter().map(FieldStatistics::new).collect(), step))
    })?;
    let progress = lock(&job);
    Ok(json!({
        "records": progress.passed,
        "done": progress.outcome.is_some(),
        "error": progress.outcome.as_ref().and_then(|it| it.as_ref().err()).map(|problem| problem.message()),
        "fields": progress.found.iter().map(FieldStatistics::json).collect::<Json>(),
    })
    .into())
}
