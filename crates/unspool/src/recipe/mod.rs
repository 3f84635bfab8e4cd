//! Datasets that are made of others in place. Each is a [`RecordSource`](crate::access::RecordSource).
//!
//! Some select: their record at a position is always the same, and the loader shuffles them as it does files.
//! The others draw: a mix, a resampling and a packing are handed the loader's shuffle, and make their own order.

mod arrow;
mod cached;
mod filter;
mod join;
mod keys;
mod lengths;
mod mix;
mod operations;
mod pack;
mod reading;
mod reordered;
mod resample;
mod selected;
mod shared_views;
mod split;
mod staged;
mod take;
mod windows;

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

pub(crate) use lengths::lengths_of;
pub use operations::WindowOptions;
pub use pack::Packing;
pub use take::Taken;
pub use windows::Offsets;

use crate::access::{AnySource, BatchReader, Operations, RecordSource};
use crate::dataset::{Dataset, Indexed};
use crate::error::{Error, Result};
use crate::scan::{OnError, SkipLog};
use crate::schema::{Field, Schema};

/// After these, a position has another record in each epoch, or no one record.
const DRAWING: [&str; 3] = ["mix", "resample", "pack_sequences"];

/// Indexed datasets, and what was made of them without copying their records.
///
/// An operation that must see the records reads them once, and caches what it learns. Select first (filter,
/// take, split, join, windows), and then draw (mix, resample, pack).
///
/// ```
/// # std::env::set_current_dir("../..").unwrap();
/// use unspool::{Packing, Recipe};
///
/// let reviews = unspool::open("samples/reviews.tfrecord")?.recipe()?;
/// let (good, bad) = (reviews.filter_where(["rating>=4"])?, reviews.filter_where(["rating<4"])?);
/// assert_eq!(good.len() + bad.len(), reviews.len());
///
/// let packing = Packing::cut(["tokens"], 8).separators([0]);
/// let (good, bad) = (good.pack_sequences(&packing)?, bad.pack_sequences(&packing)?);
/// let mixed = Recipe::mix([(&good, 0.5), (&bad, 0.5)], Some(1000))?;
/// assert_eq!(mixed.batches(100)?.count(), 10);
/// # Ok::<(), unspool::Error>(())
/// ```
#[derive(Clone)]
pub struct Recipe {
    pub(crate) reader: BatchReader,
    /// With exact schemas. The first counts the passes and reads that random crops are drawn from.
    pub(crate) datasets: Vec<Dataset>,
    /// What the recipes that it was made of have skipped.
    earlier_skip_logs: Vec<SkipLog>,
    /// The salt of all random choices, if they are pinned.
    pinned: Option<u64>,
}

impl From<Indexed> for Recipe {
    fn from(Indexed { dataset, reader, pinned, .. }: Indexed) -> Self {
        Self { reader, datasets: vec![dataset], earlier_skip_logs: Vec::new(), pinned }
    }
}

impl Dataset {
    /// The [indexed](Self::indexed) records, for the operations of a [`Recipe`] and for a loader.
    pub fn recipe(&self) -> Result<Recipe> {
        self.indexed().map(Recipe::from)
    }

    /// The records in this range, or as many of them as there are. Later files are not indexed.
    pub fn take(&self, positions: Range<u64>) -> Result<Recipe> {
        self.head(positions.end, &mut |_| true)?.recipe()?.take(positions)
    }
}

impl fmt::Debug for Recipe {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Recipe")
            .field("len", &self.len())
            .field("operations", &self.reader.operations.0)
            .finish()
    }
}

impl Recipe {
    fn source(&self) -> &AnySource {
        &self.reader.source
    }

    /// The result of an operation on `parts`, of which this is the first.
    fn of(parts: &[&Self], name: &'static str, arguments: String, source: impl RecordSource) -> Self {
        let operations = |part: &&Self| match part.reader.operations.0.clone() {
            none if none.is_empty() => vec![("open", format!("{:04x}", part.source().fingerprint() as u16))],
            operations => operations,
        };
        let skips = parts.iter().any(|part| part.reader.on_error == OnError::Skip);
        let slowest = parts.iter().max_by_key(|part| part.reader.pacing.waiting_threads).unwrap_or(&parts[0]);
        let reader = BatchReader {
            source: Arc::new(source),
            operations: Operations(parts.iter().flat_map(operations).chain([(name, arguments)]).collect()),
            on_error: if skips { OnError::Skip } else { OnError::Raise },
            skipped: SkipLog::default(),
            pacing: if slowest.reader.pacing.waiting_threads > 0 { slowest } else { parts[0] }.reader.pacing,
            ..parts[0].reader.clone()
        };
        let datasets = parts.iter().flat_map(|part| part.datasets.clone()).collect();
        let earlier_skip_logs = parts.iter().flat_map(|part| part.skip_logs().cloned()).collect();
        Self { reader, datasets, earlier_skip_logs, pinned: None }
    }

    fn skip_logs(&self) -> impl Iterator<Item = &SkipLog> {
        self.earlier_skip_logs.iter().chain([&self.reader.skipped])
    }

    fn then(&self, name: &'static str, arguments: String, source: impl RecordSource) -> Self {
        Self::of(&[self], name, arguments, source)
    }

    /// Select first, then draw.
    fn check_not_drawn(&self, name: &str) -> Result<()> {
        let Some(drawing) = self.reader.operations.0.iter().rfind(|it| DRAWING.contains(&it.0)) else {
            return Ok(());
        };
        let (cause, drawing) = (format!("{name} cannot come after {}", drawing.0), drawing.0);
        Err(Error::argument(cause).remedy(format!("Apply {name} first, and then {drawing}")))
    }

    fn fields(&self, names: &[String]) -> Result<Vec<Field>> {
        names.iter().map(|name| self.source().field(name)).collect()
    }
}

/// Fails if a name comes twice.
fn schema_of(fields: Vec<Field>, remedy: &str) -> Result<Arc<Schema>> {
    let mut names = std::collections::HashSet::new();
    match fields.iter().find(|field| !names.insert(&field.name)) {
        Some(field) => {
            Err(Error::schema("two fields would have this name").remedy(remedy).in_field(&field.name))
        }
        None => Ok(Arc::new(Schema { fields })),
    }
}

/// The bytes that every record takes in a batch.
fn row_size(schema: &Schema) -> usize {
    let size = |field: &Field| {
        field.shape().into_iter().try_fold(field.dtype.size(), |size, dim| size.checked_mul(dim?))
    };
    schema.fields.iter().fold(0, |all, field| all.saturating_add(size(field).unwrap_or(8)))
}

/// The field of one source that stands for `wanted`, a field of a recipe over it.
fn own_form(source: &AnySource, wanted: &Field) -> Result<Field> {
    let own = source.field(&wanted.name)?;
    Ok(own.undecoded().filter(|_| wanted.is_undecoded).unwrap_or(own))
}
