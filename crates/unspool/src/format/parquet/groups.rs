//! Row groups as blocks of records, and their columns decoded once for all threads.
//!
//! A row group can be larger than memory. So each wanted column has a cursor, which whoever needs
//! later rows moves on, and which keeps what it decoded until all those rows have been taken.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use super::footer::{Decoder, Footer, Pages, decoded_size};
use crate::buffer::Buffer;
use crate::error::{Error, Partial, Result};
use crate::io::Input;
use crate::limits::Limits;
use crate::payload::arrow::{Columnar, Decoded, DecodedRanges, Fields};
use crate::record::{Block, Bytes, Framed, Framer, OpenFile, Reader, RecordDetails, RecordLayout, Run};

const BLOCK_SIZE: u64 = 2 << 20;
const MOST_BLOCK_ROWS: u64 = 16 << 10;
/// Keeps the sums of sizes in range, whatever a footer claims.
const MOST_ROW_SIZE: u64 = 1 << 31;

pub(super) struct RowGroup {
    pub(super) footer: Arc<Footer>,
    pub(super) index: usize,
    pub(super) len: usize,
    /// The rows from here on are unlikely to be taken.
    stop: usize,
    /// Whether all rows up to `stop` will be taken, in any order and perhaps more than once.
    is_held: bool,
    first_record: u64,
    /// Where it starts in the file.
    pub offset: u64,
    cursors: Vec<Mutex<Cursor>>,
    /// For each root, the row from which it cannot be decoded, and why.
    faults: Vec<OnceLock<(usize, Error)>>,
}

#[derive(Default)]
struct Cursor {
    /// Being fetched for the decoder, until there is one.
    pages: Option<Pages>,
    decoder: Option<Decoder>,
    /// Each with the number of its rows that nobody has taken.
    kept: VecDeque<(Arc<Decoded>, usize)>,
    /// Rows that were decoded anew, since skipping a record asks for its neighbours twice.
    again: Vec<Arc<Decoded>>,
    /// Where `decoder` goes on.
    end: usize,
}

impl RecordDetails for RowGroup {
    fn offset(&self, _: usize) -> Option<u64> {
        Some(self.offset)
    }
}

impl Columnar for RowGroup {
    fn of(run: &Run) -> (&Self, Range<usize>) {
        let Some(group) = run.block.details::<Self>() else { unreachable!("a dataset has one format") };
        let first = (run.block.first_record - group.first_record) as usize;
        (group, first + run.rows.start..first + run.rows.end)
    }

    fn fields(&self) -> &Fields {
        &self.footer.fields
    }

    fn is_remote(&self) -> bool {
        self.footer.is_remote()
    }

    fn will_take(&self, roots: &[usize]) {
        for &root in roots {
            if let Ok(mut cursor) = self.cursors[root].try_lock()
                && cursor.decoder.is_none()
                && cursor.end < self.stop
            {
                cursor.pages.get_or_insert_with(|| self.footer.pages(self.index, root, roots.len()));
            }
        }
    }

    fn take(&self, root: usize, rows: Range<usize>) -> Partial<DecodedRanges> {
        let cursor = &mut *self.cursors[root].lock().unwrap_or_else(PoisonError::into_inner);
        let (mut good, mut next) = (DecodedRanges::new(), rows.start);
        while next < rows.end {
            let decoded = match self.find(cursor, root, next..rows.end) {
                Ok(decoded) => decoded,
                Err(fault) => return Partial { good, fault: Some(fault) },
            };
            let (start, end) = (decoded.rows.start, decoded.rows.end.min(rows.end));
            good.push((decoded, next - start..end - start));
            next = end;
        }
        while !self.is_held
            && cursor.kept.len() > 1
            && cursor.kept.pop_front_if(|(_, untaken)| *untaken == 0).is_some()
        {}
        Partial::whole(good)
    }

    fn fault_at(&self, root: usize, row: usize) -> Option<Error> {
        self.faults[root].get().filter(|(first, _)| *first <= row).map(|(_, fault)| fault.clone())
    }

    fn missing(&self, root: usize, rows: &Range<usize>) -> Option<u64> {
        let chunk = self.footer.chunks(self.index, root).first()?;
        let column = chunk.column_descr();
        let all = match &self.footer.fields.roots[root] {
            root if root.fields.len() > 1 => return None,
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
        let (index, first) = self.footer.groups().iter().enumerate().find(|(_, it)| it.num_rows() > 0)?;
        let rows = 0..most.min(first.num_rows() as usize);
        Some(self.footer.read_group(index, root, rows, None).and_then(|mut decoder| decoder.next()))
    }
}

impl RowGroup {
    /// No later page is tried: a wrong count in this one's header would shift its values to other rows.
    fn decode(&self, cursor: &mut Cursor, root: usize) -> Result<Decoded> {
        if let Some(fault) = self.fault_at(root, cursor.end) {
            return Err(fault);
        }
        let rows = cursor.end..if cursor.end < self.stop { self.stop } else { self.len };
        let pages = cursor.pages.take();
        let start = || self.footer.read_group(self.index, root, rows, pages);
        let decoded =
            cursor.decoder.take().map_or_else(start, Ok).and_then(|it| cursor.decoder.insert(it).next());
        cursor.decoder.take_if(|decoder| decoder.rows.is_empty());
        decoded.map_err(|fault| {
            let lost = self.first_record + cursor.end as u64..self.first_record + self.len as u64;
            self.faults[root].get_or_init(|| (cursor.end, fault.costing(lost))).1.clone()
        })
    }

    /// What has the first of `rows`.
    fn find(&self, cursor: &mut Cursor, root: usize, rows: Range<usize>) -> Result<Arc<Decoded>> {
        // A shuffle holds many row groups, and each decoder left open would keep megabytes of pages.
        while cursor.end <= rows.start || (self.is_held && cursor.end < self.stop) {
            let decoded = match self.decode(cursor, root) {
                Ok(decoded) => decoded,
                Err(_) if rows.start < cursor.end => break,
                Err(fault) => return Err(fault),
            };
            let len = decoded.rows.len();
            cursor.end += len;
            cursor.kept.push_back((Arc::new(decoded), len));
        }
        if let Some((decoded, untaken)) = cursor.kept.iter_mut().find(|it| it.0.rows.contains(&rows.start)) {
            *untaken = untaken.saturating_sub(decoded.rows.end.min(rows.end) - rows.start);
            return Ok(decoded.clone());
        }
        if !cursor.again.iter().any(|it| it.rows.contains(&rows.start)) {
            let end = cursor.end.min(rows.start + 16 * rows.len());
            let mut decoder = self.footer.read_group(self.index, root, rows.start..end, None)?;
            let next = || (!decoder.rows.is_empty()).then(|| decoder.next().map(Arc::new));
            cursor.again = std::iter::from_fn(next).collect::<Result<_>>()?;
        }
        Ok(cursor.again[cursor.again.partition_point(|it| it.rows.end <= rows.start)].clone())
    }
}

pub(super) struct Groups {
    input: Option<Input>,
    footer: Option<Arc<Footer>>,
    file: Arc<OpenFile>,
    limits: Limits,
    /// The row group that is being handed out, with the bytes in each of its rows, and the next one.
    current: Option<(Arc<RowGroup>, u64)>,
    next_group: usize,
    next_record: u64,
    /// Rows of the next row group that nobody wants.
    skipped: usize,
    stop: u64,
    /// Of all records so far, decoded and as stored.
    size: u64,
    density: f64,
}

impl Groups {
    pub fn new(input: Input, file: Arc<OpenFile>, limits: Limits) -> Self {
        let (footer, current, next_group, next_record, size) = Default::default();
        Self {
            input: Some(input),
            footer,
            file,
            limits,
            current,
            next_group,
            next_record,
            size,
            skipped: 0,
            stop: u64::MAX,
            density: 1.0,
        }
    }

    fn footer(&mut self) -> Result<Arc<Footer>> {
        if let Some(input) = self.input.take() {
            self.footer = Some(Arc::new(Footer::read(input.into_seekable()?, &self.limits)?));
        }
        self.footer.clone().ok_or_else(|| Error::damaged("the footer cannot be read"))
    }

    /// The row group that has the next record. Past the last, it is an empty one.
    fn group(&mut self, footer: &Arc<Footer>) -> (Arc<RowGroup>, u64) {
        if let Some(current) =
            self.current.clone().filter(|(it, _)| self.next_record < it.first_record + it.len as u64)
        {
            return current;
        }
        let mut later = footer.groups().iter().enumerate().skip(self.next_group);
        let found = later.find(|(_, group)| group.num_rows() > 0);
        let (index, len, chunks) =
            found.map_or((0, 0, &[][..]), |(index, it)| (index, it.num_rows() as u64, it.columns()));
        let row_size = (decoded_size(chunks) / len.max(1)).clamp(1, MOST_ROW_SIZE);
        let stored: f64 = chunks.iter().map(|chunk| chunk.compressed_size() as f64).sum();
        (self.next_group, self.density) = (index + 1, stored / (row_size as f64 * len.max(1) as f64));
        let start =
            chunks.first().map(|chunk| chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset()));
        let skipped = std::mem::take(&mut self.skipped);
        let first_record = self.next_record - skipped as u64;
        let group = RowGroup {
            footer: footer.clone(),
            index,
            len: len as usize,
            stop: self.stop.saturating_sub(first_record).min(len) as usize,
            is_held: self.stop != u64::MAX,
            first_record,
            offset: start.unwrap_or(0).max(0) as u64,
            faults: vec![OnceLock::new(); footer.fields.roots.len()],
            cursors: footer
                .fields
                .roots
                .iter()
                .map(|_| Mutex::new(Cursor { end: skipped, ..Cursor::default() }))
                .collect(),
        };
        self.current.insert((Arc::new(group), row_size)).clone()
    }
}

impl Framer for Groups {
    fn next(&mut self, reader: Reader) -> Framed {
        let footer = match self.footer() {
            Ok(footer) => footer,
            Err(fault) => return Framed { block: None, end: Some(Err(fault.in_file(&self.file.path))) },
        };
        let (group, row_size) = self.group(&footer);
        let left = group.first_record + group.len as u64 - self.next_record;
        let count = left.min((BLOCK_SIZE / row_size).clamp(1, MOST_BLOCK_ROWS));
        let is_last = count == left
            && (left == 0 || footer.groups()[self.next_group..].iter().all(|it| it.num_rows() == 0));
        // A row is not one range of the file, so the bounds only add up sizes.
        let block = Block {
            file: self.file.clone(),
            first_record: self.next_record,
            bounds: (0..=count).map(|row| self.size + row * row_size).collect(),
            bytes: Bytes::Loaded(Buffer::default()),
            density: self.density,
            layout: RecordLayout::Detailed(group),
        };
        (self.next_record, self.size) = (self.next_record + count, self.size + count * row_size);
        // A file with no rows still has fields to show, to a reader that needs no piece cut from it.
        Framed {
            block: (count > 0 || reader == Reader::Same).then_some(block),
            end: is_last.then_some(Ok(())),
        }
    }

    fn skip_to(&mut self, record: u64) {
        let Ok(footer) = self.footer() else { return };
        let mut left = record;
        for (index, rows) in footer.groups().iter().map(|group| group.num_rows().max(0) as u64).enumerate() {
            if left < rows {
                (self.next_group, self.next_record, self.skipped) = (index, record, left as usize);
                return;
            }
            left -= rows;
        }
    }

    fn will_stop_at(&mut self, record: u64) {
        self.stop = record;
    }

    fn is_slow(&self) -> bool {
        false
    }
}
