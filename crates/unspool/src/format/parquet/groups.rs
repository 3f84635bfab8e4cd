//! A row group that is being read, with a cursor for each root that is wanted.

use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, OnceLock};

use super::cursor::{Cursor, Help, Parts};
use super::fetch::{ChunkFile, extent, holding, is_small};
use super::footer::{Footer, decoded_size};
use super::library::Decoder;
use super::packed::Packed;
use super::paged::Paged;
use super::part::{DecodedPart, Numbered, join};
use super::{gather, statistics};
use crate::column::Column;
use crate::error::{Error, Partial, Result};
use crate::io::Seekable;
use crate::limits::Limits;
use crate::payload::arrow::{Columnar, Decoded, DecodedRanges, Fields, Kind};
use crate::record::{Extremes, RecordDetails, Run};

/// Keeps the sums of sizes in range, whatever a footer claims.
const MOST_ROW_SIZE: u64 = 1 << 31;
/// How far a thread that would otherwise wait decodes ahead.
const AHEAD_SIZE: u64 = 16 << 20;
const MOST_GROUPS_AHEAD: usize = 64;

/// How the rows will be taken.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Access {
    /// All, once, and roughly in order.
    InOrder,
    /// The same, also after damage. That costs the rest of its row group, so no page is read before those ahead of it.
    PastDamage,
    /// All, in any order and perhaps more than once.
    Held,
    /// A few, by position.
    Picked,
}

impl Access {
    fn is_scan(self) -> bool {
        matches!(self, Self::InOrder | Self::PastDamage)
    }
}

pub(super) struct RowGroup {
    pub footer: Arc<Footer>,
    pub file: Seekable,
    pub limits: Limits,
    pub index: usize,
    pub len: usize,
    pub first_record: u64,
    /// The decoded bytes of a row, and the stored bytes for each of those.
    pub row_size: u64,
    pub density: f64,
    pub access: Access,
    /// Those that are likely to be taken.
    pub rows: Range<usize>,
    /// Where it starts in the file.
    offset: u64,
    cursors: Vec<OnceLock<Box<Cursor>>>,
    /// For the roots that need no cursor.
    paged: Vec<OnceLock<Option<Box<Paged>>>>,
    /// Held while the cursors of a remote file are opened.
    pub opening: Mutex<()>,
    next: OnceLock<Arc<Self>>,
    /// Once held rows are decoded for a shuffle, and whether some thread has started on that.
    pub packed: OnceLock<Packed>,
    pub is_packing: AtomicBool,
}

impl RowGroup {
    /// The one that has the first of `records`, or else an empty one.
    pub fn new(
        footer: Arc<Footer>,
        file: Seekable,
        limits: Limits,
        access: Access,
        records: Range<u64>,
    ) -> Self {
        let found = footer.group_of(records.start).map(|index| (index, &footer.groups()[index]));
        let (index, first_record, len, chunks) = found
            .map_or((0, records.start, 0, &[][..]), |(index, it)| {
                (index, footer.starts[index], it.num_rows() as u64, it.columns())
            });
        let row_size = (decoded_size(chunks) / len.max(1)).clamp(1, MOST_ROW_SIZE);
        let stored: f64 = chunks.iter().map(|chunk| chunk.compressed_size() as f64).sum();
        let row = |record: u64| (record.max(records.start) - first_record).min(len) as usize;
        let is_paged = access == Access::InOrder && row(records.start) == 0 && file.remote().is_none();
        Self {
            paged: footer.leaves.iter().filter(|_| is_paged).map(|_| OnceLock::new()).collect(),
            file,
            limits,
            index,
            len: len as usize,
            first_record,
            row_size,
            density: stored / (row_size as f64 * len.max(1) as f64),
            access,
            rows: row(records.start)..row(records.end),
            offset: chunks.first().map_or(0, |chunk| extent(chunk).start),
            cursors: footer.leaves.iter().map(|_| OnceLock::new()).collect(),
            opening: Mutex::default(),
            next: OnceLock::new(),
            packed: OnceLock::new(),
            is_packing: AtomicBool::new(false),
            footer,
        }
    }

    /// In a scan, the row group after this one.
    pub fn following(&self) -> Option<&Arc<Self>> {
        let records = self.first_record + self.len as u64..u64::MAX;
        let exists = self.access.is_scan() && records.start < self.footer.records();
        let new =
            || Arc::new(Self::new(self.footer.clone(), self.file.clone(), self.limits, self.access, records));
        exists.then(|| self.next.get_or_init(new))
    }

    pub fn cursor(&self, root: usize) -> &Cursor {
        self.cursors[root].get_or_init(|| Box::new(Cursor::new(root, self.rows.clone())))
    }

    pub fn paged(&self, root: usize) -> Option<&Paged> {
        self.paged.get(root)?.get_or_init(|| Paged::new(self, root).map(Box::new)).as_deref()
    }

    /// Where to decode to for these rows. A decoder that was left open would keep megabytes of pages.
    pub fn needed_for(&self, rows: &Range<usize>) -> usize {
        if self.access == Access::Held { self.rows.end } else { rows.end }
    }

    /// Instead of waiting for a page, decodes a later one that a scan will need.
    pub fn work_ahead(&self, root: usize, row: usize) {
        let horizon = self.first_record + row as u64 + AHEAD_SIZE / self.row_size;
        let groups = std::iter::successors(Some(self), |group| group.following().map(|it| &**it));
        let mut near = groups.take(MOST_GROUPS_AHEAD).take_while(|group| group.first_record < horizon);
        // Remote chunks are fetched together, by the threads that need them.
        if self.access.is_scan() && self.file.remote().is_none() {
            let help = |it: &Self| it.cursor(root).help(it, (horizon - it.first_record) as usize);
            near.any(|it| it.paged(root).is_some() || help(it) != Help::Impossible);
        }
    }

    /// Adds rows of one root to `parts`, or those before an error.
    pub fn find(&self, root: usize, rows: Range<usize>, parts: &mut Parts) -> Result<()> {
        match self.packed.get().and_then(|packed| packed.part(root, rows.clone())) {
            Some(part) => {
                parts.push((Arc::new(part), 0..rows.len()));
                Ok(())
            }
            None if let Some(paged) = self.paged(root) => paged.find(self, rows, parts),
            None => self.cursor(root).find(self, rows, parts),
        }
    }

    /// Called once rows that were found have been copied.
    pub fn release(&self, root: usize, rows: Range<usize>) {
        match self.paged(root) {
            Some(paged) => paged.release(rows),
            None if self.access != Access::Held => self.cursor(root).release(rows),
            None => {}
        }
    }
}

impl Drop for RowGroup {
    /// A loop, since a chain of tiny row groups would overflow the stack.
    fn drop(&mut self) {
        let mut next = self.next.take();
        while let Some(mut group) = next.and_then(Arc::into_inner) {
            next = group.next.take();
        }
    }
}

impl RecordDetails for RowGroup {
    fn offset(&self, _: usize) -> Option<u64> {
        Some(self.offset)
    }

    fn extremes(&self, field: &str) -> Option<Extremes<'_>> {
        statistics::extremes(&self.footer, Some(self.index).filter(|_| self.len > 0)?, field)
    }
}

impl Columnar for RowGroup {
    #[inline]
    fn of(run: &Run) -> (&Self, Range<usize>) {
        let Some(group) = run.block.details::<Self>() else { unreachable!("a dataset has one format") };
        let first = (run.block.first_record - group.first_record) as usize;
        (group, first + run.rows.start..first + run.rows.end)
    }

    fn fields(&self) -> &Fields {
        &self.footer.fields
    }

    fn gather(runs: &[Run], places: &[(usize, usize)]) -> Vec<Partial<Option<Column>>> {
        gather::gather(runs, places)
    }

    /// A survey only asks which rows have text, so that is not spelled out for it, unless it is digits.
    fn take(&self, root: usize, rows: Range<usize>) -> Partial<DecodedRanges> {
        let mut parts = Parts::new();
        let error = self.find(root, rows.clone(), &mut parts).err();
        self.release(root, rows);
        let has_digits = self.fields().roots[root].kinds.contains(&Kind::LongIntegers);
        let decoded = |(part, rows): &(Arc<DecodedPart>, Range<usize>)| {
            let column = |field: &Numbered| match &field.strings {
                Some(strings) if strings.text && !has_digits => Some(field.blank(rows.clone())),
                _ => join(&[(field, rows.clone())]).into_result().ok(),
            };
            let columns = part.fields.iter().map(column).collect::<Option<_>>()?;
            let first = part.rows.start + rows.start;
            Some((Arc::new(Decoded { rows: first..first + rows.len(), columns }), 0..rows.len()))
        };
        Partial { good: parts.iter().map_while(decoded).collect(), error }
    }

    fn error_at(&self, root: usize, row: usize) -> Option<Error> {
        self.cursors[root].get()?.error_at(row)
    }

    fn missing(&self, root: usize, rows: &Range<usize>) -> Option<u64> {
        let chunks = self.footer.chunks(self.index, root);
        let chunk = chunks.first()?;
        let column = chunk.column_descr();
        let all = match &self.footer.fields.roots[root] {
            // Each member has its own count.
            root if root.fields.len() > 1 => chunks
                .iter()
                .all(|it| it.statistics().and_then(|it| it.null_count_opt()) == Some(0))
                .then_some(0)?,
            root if !root.arrow.is_nullable() => 0,
            _ if (column.max_def_level(), column.max_rep_level()) == (1, 0) => {
                chunk.statistics()?.null_count_opt()?
            }
            _ => chunk.definition_level_histogram()?.get(0)?.try_into().ok()?,
        };
        let before = |row: usize| (u128::from(all) * row as u128 / self.len as u128) as u64;
        Some(before(rows.end) - before(rows.start))
    }

    fn first_rows(&self, root: usize, most: usize) -> Option<Result<Decoded>> {
        let index = self.footer.group_of(0)?;
        let (chunks, rows) =
            (self.footer.chunks(index, root), most.min(self.footer.starts[index + 1] as usize));
        let mut file = ChunkFile::new(holding(&self.file, chunks.iter()), self.limits, chunks);
        chunks.iter().filter(|it| !is_small(it)).for_each(|it| file.stream(extent(it), chunks.len()));
        Some(Decoder::new(&self.footer, index, root, 0..rows, file).and_then(|mut decoder| decoder.next()))
    }
}
