//! Batches of records in any order.
//!
//! The scan sees one file of blank records, one for each turn, and so brings its threads, its
//! bound on memory and its order. The records themselves are read by the thread that parses them.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use super::cuts::Cut;
use super::losses::{Losses, persevere};
use super::plan::Attempt;
use super::scan::{Pacing, Work};
use super::shelf::Slot;
use super::{Batch, Batches, Indexed};
use crate::buffer::Buffer;
use crate::column::{Column, Data};
use crate::error::{Error, Partial, Result};
use crate::format::{BLOCK_SIZE, Block, Bytes, Framed, Framer, Layout, Opened, Reader, Run};
use crate::schema::{DType, Field, Schema};

/// The column that tells records from stand-ins and padding.
pub const VALID: &str = "__valid__";
/// Work below this many bytes is not worth starting threads for.
const INLINE_BELOW: f64 = (4 << 20) as f64;
/// Records that are tried in the place of a damaged one that has no good neighbour.
const STAND_INS: u64 = 1000;

/// Which record comes at each turn.
pub(crate) trait Picks: Send + Sync {
    /// Every turn is asked for once, and roughly in order.
    fn slots(&self, indexed: &Indexed, turns: Range<u64>) -> Vec<Slot>;

    fn is_padding(&self, _turn: u64) -> bool {
        false
    }
}

pub(crate) struct Picking {
    indexed: Indexed,
    picks: Box<dyn Picks>,
    /// For random choices.
    salt: Option<u64>,
    /// With `__valid__`, if batches have that.
    flagged: Option<Arc<Schema>>,
    losses: Option<Losses>,
    turns: u64,
}

impl Picking {
    pub fn new(indexed: &Indexed, picks: Box<dyn Picks>, salt: Option<u64>, pads: bool) -> Self {
        let losses = indexed.dataset.options.on_error.losses();
        let fields = || indexed.schema().fields.iter().cloned().chain([Field::flag(VALID)]).collect();
        let flagged = (pads || losses.is_some()).then(|| Arc::new(Schema { fields: fields() }));
        Self { indexed: indexed.clone(), picks, salt, flagged, losses, turns: 0 }
    }

    /// Of `size` records, or fewer at the end. A fault takes the place of the whole batch that it is in.
    pub fn batches(self, turns: u64, size: usize) -> Result<Batches> {
        self.check_names()?;
        let dataset = self.indexed.dataset.clone();
        let (pacing, losses) =
            (Pacing { batch_size: Some(size), ..dataset.paced(dataset.pacing) }, self.losses.clone());
        Ok(Batches::new(Arc::new(Self { turns, ..self }), 1, pacing, Cut::Every(size), losses, &dataset)
            .only_whole())
    }

    pub(super) fn one_batch(self, turns: usize) -> Result<Batch> {
        self.check_names()?;
        let dataset = &self.indexed.dataset;
        if turns < 2 || turns as f64 * self.indexed.mean_size as f64 * dataset.plan.growth() < INLINE_BELOW {
            let batch = self.batch(0..turns as u64, &mut Buffer::default());
            self.losses.iter().for_each(|losses| drop(losses.hand_to(&dataset.skipped)));
            return batch;
        }
        // Pieces that ended only where the batch does would be left to one thread.
        let (dataset, losses) = (dataset.clone(), self.losses.clone());
        let (work, pacing) = (Arc::new(Self { turns: turns as u64, ..self }), dataset.paced(dataset.pacing));
        let mut batches = Batches::new(work, 1, pacing, Cut::Every(turns), losses, &dataset).only_whole();
        batches.next().unwrap_or_else(|| Err(Error::argument("there are no records")))
    }

    fn check_names(&self) -> Result<()> {
        match self.flagged.as_ref().and(self.indexed.schema().field(VALID)) {
            Some(_) => Err(Error::schema("the loader needs this name")
                .in_field(VALID)
                .remedy("Read the field under another")),
            None => Ok(()),
        }
    }

    fn batch(&self, turns: Range<u64>, scratch: &mut Buffer) -> Result<Batch> {
        let slots = self.picks.slots(&self.indexed, turns.clone());
        let (mut batch, mut valid) = self.parse(slots, scratch)?;
        if valid.contains(&false) {
            let stand_in = if batch.is_empty() { self.stand_in(scratch)? } else { batch.clone() };
            let mut good = 0..batch.len();
            let part = |&is_valid: &bool| match is_valid.then(|| good.next()).flatten() {
                Some(row) => (&batch, row..row + 1),
                None => (&stand_in, 0..1),
            };
            batch = batch.joined(&valid.iter().map(part).collect::<Vec<_>>());
        }
        if let Some(schema) = &self.flagged {
            valid.iter_mut().zip(turns).for_each(|(valid, turn)| *valid &= !self.picks.is_padding(turn));
            let values = Buffer::copy_of::<u8>(bytemuck::cast_slice(&valid));
            batch
                .columns
                .push(Column::of(valid.len(), Data::Dense { dtype: DType::Bool, shape: Vec::new(), values }));
            batch.schema = schema.clone();
        }
        Ok(batch)
    }

    /// The good records, and which those are.
    fn parse(&self, slots: Vec<Slot>, scratch: &mut Buffer) -> Result<(Batch, Vec<bool>)> {
        let (mut valid, mut runs, mut found) =
            (vec![false; slots.len()], Vec::with_capacity(slots.len()), Vec::new());
        for (nth, slot) in slots.into_iter().enumerate() {
            match (slot, &self.losses) {
                (Ok(run), _) => {
                    found.extend(run.as_ref().map(|_| nth));
                    runs.extend(run);
                }
                (Err(fault), Some(losses)) => {
                    losses.absorb(self.indexed.shelf.files.number_of(&fault), fault)?
                }
                (Err(fault), None) => return Err(fault),
            }
        }
        let (mut parts, mut found) = (Vec::new(), found.into_iter());
        let runs = Run::gather(runs);
        let parsed = persevere(self.losses.as_ref(), &runs, |runs| {
            let Attempt { batch, fault } = self.indexed.dataset.plan.salted_batch(runs, self.salt, scratch);
            found.by_ref().take(batch.len()).for_each(|nth| valid[nth] = true);
            parts.push(batch);
            fault.inspect(|_| _ = found.next())
        });
        self.indexed.shelf.check_left(&runs).and(parsed)?;
        Ok((Batch::concatenated(parts), valid))
    }

    fn stand_in(&self, scratch: &mut Buffer) -> Result<Batch> {
        let (len, shelf) = (self.indexed.len(), &self.indexed.shelf);
        for position in (0..len).step_by(len.div_ceil(STAND_INS) as usize) {
            let (batch, _) = self.parse(shelf.fetch(&[self.indexed.place(position)]), scratch)?;
            if !batch.is_empty() {
                return Ok(batch);
            }
        }
        Err(Error::corrupt("no good record was found to stand in for a damaged one")
            .remedy("Run `unspool verify --deep`"))
    }
}

impl Work for Picking {
    type Output = Batch;

    fn open(&self, _: usize) -> Result<Option<Box<dyn Framer>>> {
        let file = Arc::new(Opened { index: 0, path: PathBuf::new(), compression: None });
        Ok(Some(Box::new(Turns { file, left: 0..self.turns, size: self.indexed.mean_size })))
    }

    fn run(&self, runs: &[Run], scratch: &mut Buffer) -> Partial<Batch> {
        let first = runs.first().map_or(0, |run| run.records().start);
        match self.batch(first..first + runs.iter().map(Run::len).sum::<usize>() as u64, scratch) {
            Ok(batch) => Partial::whole(batch),
            Err(fault) => {
                Partial { good: self.indexed.dataset.plan.batch(&[], scratch).batch, fault: Some(fault) }
            }
        }
    }

    fn size(batch: &Batch) -> usize {
        batch.size()
    }
}

struct Turns {
    file: Arc<Opened>,
    left: Range<u64>,
    size: u64,
}

impl Framer for Turns {
    fn next(&mut self, _: Reader) -> Framed {
        // With what a record takes while it is picked, so that tiny ones do not crowd a piece.
        let size = self.size + 256;
        let count = (BLOCK_SIZE as u64 / size).max(1).min(self.left.end - self.left.start);
        let block = (count > 0).then(|| Block {
            file: self.file.clone(),
            first_record: self.left.start,
            bounds: (0..=count).map(|turn| turn * size).collect(),
            bytes: Bytes::Loaded(Buffer::default()),
            density: 1.0,
            layout: Layout::Plain,
        });
        self.left.start += count;
        Framed { block, end: self.left.is_empty().then_some(Ok(())) }
    }

    fn is_slow(&self) -> bool {
        false
    }
}
