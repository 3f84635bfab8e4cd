//! Rows of whole documents. They are planned once, within groups of neighbouring blocks, and shuffled like records.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use super::Documents;
use super::rows::{DocumentPiece, LongDocuments};
use crate::access::{AnySource, BatchReader, Costs, Cutting, Found, LoadedBlock, Lookup, RecordSource, Span};
use crate::buffer::Buffer;
use crate::error::{Error, Result};
use crate::hash;
use crate::index::{Progress, report};
use crate::order::BlockSampler;
use crate::pass_cache::{Numbers, PassWriter};
use crate::scan::SkipLog;
use crate::schema::{Field, Schema};

/// A group ends at this many rows, since its last row is half empty, or at this size, since it is loaded whole.
const GROUP_ROWS: u64 = 512;
const GROUP_SIZE: u64 = 12 << 20;

// The kept columns. For each row, how many documents it has, and then those.
const COUNTS: usize = 0;
const MEMBERS: usize = 1;
// For each group.
const ROWS: usize = 2;
const DOCUMENTS: usize = 3;
const SIZES: usize = 4;

#[derive(Clone)]
pub(super) struct WholePacking {
    documents: Documents,
    plan: Vec<Arc<Numbers>>,
    fingerprint: u64,
}

impl WholePacking {
    pub fn new(
        documents: Documents,
        truncates: bool,
        reader: &BatchReader,
        watch: Progress<'_>,
    ) -> Result<Self> {
        let (what, fields) =
            (format!("rows {:x} {truncates}", documents.fingerprint), &documents.source.schema().fields);
        let kept = reader.cached_pass(&what, fields, SIZES + 1, watch, |writer, _, watch| {
            plan(&documents, truncates, writer, watch).map(|()| true)
        })?;
        let [counts, members] = [COUNTS, MEMBERS].map(|column| kept.columns[column].fingerprint());
        Ok(Self {
            fingerprint: hash::seed(&[documents.fingerprint, counts, members]),
            documents,
            plan: kept.columns,
        })
    }

    /// The documents of the groups that have these rows.
    fn covered(&self, rows: Range<u64>) -> Result<Range<u64>> {
        let documents = |row| self.plan[DOCUMENTS].bounds(self.plan[ROWS].find(row)?.0);
        Ok(documents(rows.start)?.start..documents(rows.end - 1)?.end)
    }
}

fn plan(documents: &Documents, truncates: bool, writer: &mut PassWriter, watch: Progress<'_>) -> Result<()> {
    let (Documents { source, lengths, .. }, length) = (documents, documents.packer.length);
    let (mut own, mut tokens, mut size, mut first) = (Vec::new(), 0, 0, 0);
    let blocks = source.blocks(Cutting::shuffled(BlockSampler::BLOCK_SIZE))?;
    // A group is held whole, so it cannot be a frame that is too large for that.
    let is_streamed = source.costs().rereads && blocks.iter().any(|block| block.splits);
    for block in
        if is_streamed { source.blocks(Cutting::in_order(BlockSampler::BLOCK_SIZE))? } else { blocks }
    {
        for (position, found) in block.positions.clone().zip(lengths.range(block.positions.clone())?) {
            if found > length && !truncates {
                let error =
                    Error::schema(format!("the document has {found} tokens, and a row only {length}"));
                return Err(
                    source.locate(position, error.remedy("Give truncate=True, cut=True or a greater length"))
                );
            }
            own.push(found.min(length));
            tokens += found.min(length);
        }
        size += block.size;
        if tokens < GROUP_ROWS * length && size < GROUP_SIZE && block.positions.end < source.len() {
            continue;
        }
        let rows = best_fit(&own, length);
        for row in &rows {
            writer.push(COUNTS, row.len() as u64)?;
            row.iter().try_for_each(|&nth| writer.push(MEMBERS, first + nth as u64))?;
        }
        for (column, value) in [(ROWS, rows.len() as u64), (DOCUMENTS, own.len() as u64), (SIZES, size)] {
            writer.push(column, value)?;
        }
        (own, tokens, size, first) = (Vec::new(), 0, 0, block.positions.end);
        report(watch, first)?;
    }
    Ok(())
}

/// Best fit decreasing. Rows and the documents in them are in stored order.
fn best_fit(lengths: &[u64], length: u64) -> Vec<Vec<usize>> {
    let mut longest: Vec<usize> = (0..lengths.len()).filter(|&nth| lengths[nth] > 0).collect();
    longest.sort_by_key(|&nth| Reverse(lengths[nth]));
    // The room in each row that has any.
    let (mut rows, mut open): (Vec<Vec<usize>>, BTreeSet<(u64, usize)>) = Default::default();
    for nth in longest {
        let best = open.range((lengths[nth], 0)..).next().copied();
        let (room, row) = best.inspect(|best| _ = open.remove(best)).unwrap_or((length, rows.len()));
        rows.resize(rows.len().max(row + 1), Vec::new());
        rows[row].push(nth);
        open.extend((room > lengths[nth]).then(|| (room - lengths[nth], row)));
    }
    rows.iter_mut().for_each(|row| row.sort_unstable());
    rows.sort_unstable();
    rows
}

impl RecordSource for WholePacking {
    fn len(&self) -> u64 {
        self.plan[COUNTS].len()
    }

    fn schema(&self) -> &Arc<Schema> {
        &self.documents.packer.schema
    }

    fn fingerprint(&self) -> u64 {
        hash::seed(&[self.documents.source.fingerprint(), self.fingerprint])
    }

    fn version(&self) -> u64 {
        hash::seed(&[self.documents.source.version(), self.fingerprint])
    }

    fn costs(&self) -> Costs {
        self.documents.costs(self.len())
    }

    fn blocks(&self, _: Cutting) -> Result<Vec<Span>> {
        let (mut spans, mut start) = (Vec::new(), 0);
        for (rows, size) in self.plan[ROWS].all()?.into_iter().zip(self.plan[SIZES].all()?) {
            spans.extend((rows > 0).then_some(Span { positions: start..start + rows, size, splits: false }));
            start += rows;
        }
        Ok(spans)
    }

    fn prefetch(&self, positions: Range<u64>) {
        self.covered(positions).into_iter().for_each(|documents| self.documents.source.prefetch(documents));
    }

    fn load(&self, positions: Range<u64>) -> LoadedBlock {
        Box::new(self.covered(positions).ok().map(|documents| self.documents.source.load(documents)))
    }

    fn read(
        &self,
        lookups: &[Lookup<'_>],
        skip_log: Option<&SkipLog>,
        scratch: &mut Buffer,
    ) -> Result<Found> {
        let (Documents { source, lengths, packer, .. }, mut pieces, mut ends) =
            (&self.documents, Vec::new(), Vec::new());
        for lookup in lookups {
            let block = lookup.block.and_then(|it| it.downcast_ref::<Option<LoadedBlock>>()?.as_ref());
            for position in self.plan[MEMBERS].range(self.plan[COUNTS].bounds(lookup.position)?)? {
                let (document, total) = (Lookup { position, block, salt: 0 }, lengths.get(position)?);
                pieces.push(DocumentPiece { document, total, start: 0, len: total.min(packer.length) });
            }
            ends.push(pieces.len());
        }
        packer.rows(&pieces, &ends, &LongDocuments::default(), |documents| {
            source.read(documents, skip_log, scratch)
        })
    }

    /// Its fields come together, and none is encoded.
    fn select(&self, _: &[Field]) -> Result<AnySource> {
        Ok(Arc::new(self.clone()))
    }
}
