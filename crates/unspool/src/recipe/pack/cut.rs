//! Documents that are joined and cut into rows. Each lane has a stretch of the rows, so only the very last is padded.

use std::ops::Range;
use std::sync::Arc;

use super::Documents;
use super::rows::{DocumentPiece, LongDocuments};
use super::stream::{Stream, WindowLayout};
use crate::access::{AnySource, Costs, Cutting, Found, LoadedBlock, Lookup, Order, RecordSource};
use crate::access::{Shuffle, ShuffleMode, Span, prefix_sums};
use crate::buffer::Buffer;
use crate::error::Result;
use crate::hash;
use crate::order;
use crate::order::LoadedWindows;
use crate::scan::SkipLog;
use crate::schema::{Field, Schema};

#[derive(Clone)]
pub(super) struct CutPacking {
    documents: Documents,
    /// The same in their stored order, which a shuffle starts from.
    stored: Documents,
    long: Arc<LongDocuments>,
}

impl CutPacking {
    pub fn new(documents: Documents, stored: Documents) -> Self {
        Self { documents, stored, long: Arc::default() }
    }

    /// `find` gives the position of the document that has a token, and what it covers.
    fn rows(
        &self,
        rows: impl Iterator<Item = u64>,
        mut find: impl FnMut(u64) -> Result<(u64, Range<u64>)>,
        read: impl FnOnce(&[Lookup<'_>]) -> Result<Found>,
    ) -> Result<Found> {
        let (Documents { lengths, packer, .. }, mut pieces, mut ends) =
            (&self.documents, Vec::new(), Vec::new());
        for row in rows {
            let (mut token, end) = (row * packer.length, lengths.total().min((row + 1) * packer.length));
            while token < end {
                let (position, covered) = find(token)?;
                let (total, len) = (covered.end - covered.start, covered.end.min(end) - token);
                pieces.push(DocumentPiece {
                    document: Lookup::new(position, 0),
                    total,
                    start: token - covered.start,
                    len,
                });
                token += len;
            }
            ends.push(pieces.len());
        }
        packer.rows(&pieces, &ends, &self.long, read)
    }

    fn in_order(
        &self,
        lookups: &[Lookup<'_>],
        read: impl FnOnce(&[Lookup<'_>]) -> Result<Found>,
    ) -> Result<Found> {
        self.rows(lookups.iter().map(|it| it.position), |token| self.documents.lengths.find(token), read)
    }
}

impl RecordSource for CutPacking {
    fn len(&self) -> u64 {
        self.documents.lengths.total().div_ceil(self.documents.packer.length)
    }

    fn schema(&self) -> &Arc<Schema> {
        &self.documents.packer.schema
    }

    fn fingerprint(&self) -> u64 {
        hash::seed(&[self.documents.source.fingerprint(), self.documents.fingerprint])
    }

    fn version(&self) -> u64 {
        hash::seed(&[self.documents.source.version(), self.documents.fingerprint])
    }

    fn costs(&self) -> Costs {
        self.documents.costs(self.len())
    }

    /// Those of its documents, which only tell how well lanes will mix.
    fn blocks(&self, cutting: Cutting) -> Result<Vec<Span>> {
        self.documents.source.blocks(cutting)
    }

    fn prefetch(&self, _: Range<u64>) {}

    fn load(&self, _: Range<u64>) -> LoadedBlock {
        unreachable!("its order loads the blocks of its documents")
    }

    fn read(
        &self,
        lookups: &[Lookup<'_>],
        skip_log: Option<&SkipLog>,
        scratch: &mut Buffer,
    ) -> Result<Found> {
        self.in_order(lookups, |documents| self.documents.source.read(documents, skip_log, scratch))
    }

    /// Its fields come together, and none is encoded.
    fn select(&self, _: &[Field]) -> Result<AnySource> {
        Ok(Arc::new(self.clone()))
    }

    fn draw(&self, shuffle: Shuffle) -> Result<Option<Arc<dyn Order>>> {
        let documents = if shuffle.is_random() { &self.stored } else { &self.documents };
        let (cut, Documents { source, lengths, packer, .. }) =
            (Self::new(documents.clone(), self.stored.clone()), documents);
        if !shuffle.is_random() {
            return Ok(Some(Arc::new(InOrder { documents: order::of(source, shuffle)?, cut })));
        }
        let lanes = shuffle.lanes();
        let lane_starts = prefix_sums((0..lanes).map(|lane| self.len().saturating_sub(lane).div_ceil(lanes)));
        let ends: Vec<u64> = lane_starts[1..].iter().map(|row| row * packer.length).collect();
        let stream = Stream::new(&**source, lengths, shuffle, &ends)?;
        let windows = (shuffle.mode != ShuffleMode::Full)
            .then(|| LoadedWindows::new(stream.sampler.clone(), source.clone()));
        Ok(Some(Arc::new(Shuffled { cut, stream, windows, lane_starts })))
    }
}

struct InOrder {
    cut: CutPacking,
    documents: Arc<dyn Order>,
}

impl Order for InOrder {
    fn read(
        &self,
        lookups: &[Lookup<'_>],
        skip_log: Option<&SkipLog>,
        scratch: &mut Buffer,
    ) -> Result<Found> {
        self.cut.in_order(lookups, |documents| self.documents.read(documents, skip_log, scratch))
    }

    fn release(&self, before: u64) {
        let Documents { lengths, packer, .. } = &self.cut.documents;
        if let Ok(begun) = lengths.count_before(before * packer.length) {
            self.documents.release(begun.saturating_sub(1));
            self.cut.long.retain(|position| position + 1 >= begun);
        }
    }
}

struct Shuffled {
    cut: CutPacking,
    stream: Stream,
    /// Unless each document is read by itself.
    windows: Option<LoadedWindows>,
    /// The rows of the stream before each lane, and of all.
    lane_starts: Vec<u64>,
}

impl Shuffled {
    fn lanes(&self) -> u64 {
        self.lane_starts.len() as u64 - 1
    }
}

impl Order for Shuffled {
    fn read(
        &self,
        lookups: &[Lookup<'_>],
        skip_log: Option<&SkipLog>,
        scratch: &mut Buffer,
    ) -> Result<Found> {
        let (lanes, sampler) = (self.lanes(), &self.stream.sampler);
        let rows =
            lookups.iter().map(|it| self.lane_starts[(it.position % lanes) as usize] + it.position / lanes);
        // The window of the last token, and the document after its own.
        let (mut last, mut next): (Option<Arc<WindowLayout>>, _) = (None, 0);
        let find = |token: u64| {
            let has =
                |it: &Arc<WindowLayout>| (it.starts[0]..it.starts[it.starts.len() - 1]).contains(&token);
            let layout = last.take().filter(has).map_or_else(|| self.stream.layout(token), Ok)?;
            let WindowLayout { window, starts } = &**last.insert(layout);
            let follows = starts.get(next..next + 2).is_some_and(|it| (it[0]..it[1]).contains(&token));
            let nth = if follows { next } else { starts.partition_point(|&start| start <= token) - 1 };
            next = nth + 1;
            let position = window.records.start + nth as u64;
            let position = if self.windows.is_some() { position } else { sampler.locate(window, position).1 };
            Ok((position, starts[nth]..starts[nth + 1]))
        };
        self.cut.rows(rows, find, |documents| match &self.windows {
            Some(windows) => windows.read(documents, skip_log, scratch),
            None => self.cut.documents.source.read(documents, skip_log, scratch),
        })
    }

    fn release(&self, before: u64) {
        let length = self.cut.documents.packer.length;
        let is_needed = |window: usize| {
            let last = self.stream.starts[window + 1].saturating_sub(1) / length;
            let lane = self.lane_starts.partition_point(|&start| start <= last) - 1;
            (last - self.lane_starts[lane]) * self.lanes() + lane as u64 >= before
        };
        self.stream.retain(is_needed);
        self.windows.iter().for_each(|windows| windows.retain(|window| is_needed(window.number)));
    }
}
