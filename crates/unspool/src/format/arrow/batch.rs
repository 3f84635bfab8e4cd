//! A record batch as blocks of rows, whose columns are decoded when they are wanted.

use std::mem::discriminant;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock, Weak};

use arrow_array::cast::AsArray;
use arrow_array::{Array, LargeListArray, make_array, new_empty_array};
use arrow_buffer::OffsetBuffer;
use arrow_schema::DataType;

use super::arrays::ArrayReader;
use super::buffers::{Body, Decompressors, Span};
use super::contents::FileSchema;
use super::dictionaries::Dictionaries;
use super::layout::{Layout, Node};
use crate::column::Column;
use crate::error::{Error, ErrorKind, Partial, Result};
use crate::panics::{contained, lock};
use crate::payload::arrow::{Columnar, Decoded, DecodedRanges, Fields};
use crate::record::{RandomAccess, RecordDetails, Run};
use crate::schema::arrow_types::WHOLE;

/// A part of a compressed batch is decompressed from the batch's start, so only a larger one is shuffled in parts.
const MOST_UNSPLIT: u64 = 96 << 20;

pub(super) struct Batch {
    pub schema: Arc<FileSchema>,
    pub layout: Layout,
    pub dictionaries: Arc<Dictionaries>,
    pub records: Range<u64>,
    /// Of its message.
    pub offset: u64,
    /// Whether a shuffle will take its rows one by one, in any order.
    pub is_held: bool,
    /// Whether the columns of a block are decoded once and kept. Otherwise just the rows that are taken are read.
    pub keeps: bool,
    /// Where its body lies, if that is remote.
    pub remote: Option<Body>,
    pub reading: Reading,
}

pub(super) struct Reading {
    /// Until all is decoded and kept.
    body: Mutex<Option<Body>>,
    /// The rows that are not, over all roots.
    left: AtomicUsize,
    blocks: Mutex<Vec<Weak<BatchRows>>>,
    /// For each root, if it is compressed.
    decompressors: Vec<Mutex<Decompressors>>,
}

impl Reading {
    pub fn new(body: Body, roots: usize, len: usize, is_compressed: bool) -> Self {
        Self {
            body: Mutex::new(Some(body)),
            left: (roots * len).into(),
            blocks: Mutex::default(),
            decompressors: (0..roots).filter(|_| is_compressed).map(|_| Mutex::default()).collect(),
        }
    }
}

impl Batch {
    pub fn len(&self) -> usize {
        (self.records.end - self.records.start) as usize
    }

    /// They are asked for in order.
    pub fn block(self: &Arc<Self>, rows: Range<usize>) -> Arc<BatchRows> {
        let kept = self.schema.fields.roots.iter().filter(|_| self.keeps).map(|_| OnceLock::new()).collect();
        let block = Arc::new(BatchRows { batch: self.clone(), rows, kept, fetching: Mutex::default() });
        let mut blocks = lock(&self.reading.blocks);
        blocks.retain(|it| it.strong_count() > 0);
        blocks.push(Arc::downgrade(&block));
        block
    }

    fn blocks(&self) -> Vec<Arc<BatchRows>> {
        lock(&self.reading.blocks).iter().filter_map(Weak::upgrade).collect()
    }

    fn node(&self, root: usize) -> &Node {
        &self.layout.roots[self.schema.fields.roots[root].column]
    }

    fn body(&self) -> Body {
        let body = lock(&self.reading.body).clone();
        body.unwrap_or_else(|| unreachable!("it goes only once every row is kept"))
    }

    fn decode(
        &self,
        body: &Body,
        root: usize,
        rows: Range<usize>,
        decompressors: &mut Decompressors,
    ) -> Result<Arc<Decoded>> {
        let (field, node) =
            (self.schema.fields.schema.field(self.schema.fields.roots[root].column), self.node(root));
        let decode = || {
            let mut reader = ArrayReader { body, dictionaries: &self.dictionaries, decompressors };
            let is_plain = !self.schema.fields.roots[root].arrow.name().starts_with(WHOLE);
            if is_plain && let Some(column) = reader.plain_strings(field, node, &rows) {
                return Ok(Arc::new(Decoded { rows: rows.clone(), columns: vec![column] }));
            }
            let array = reader.read(field, node, rows.clone())?;
            let (field, array) = (&self.schema.fields.roots[root].arrow, make_array(array));
            let decoded =
                Decoded::new(field, &array, rows.start).or_else(|error| match as_plain_list(&array) {
                    Some(list) => Decoded::new(field, &list, rows.start),
                    None => Err(error),
                });
            decoded.map(Arc::new)
        };
        contained(decode).unwrap_or_else(|| Err(Error::damaged("an array is not valid")))
    }

    /// Adds these rows of an uncompressed root to `good`, up to the first that is damaged.
    fn take(&self, root: usize, rows: Range<usize>, good: &mut DecodedRanges) -> Result<()> {
        match self.decode(&self.body(), root, rows.clone(), &mut Decompressors::default()) {
            Ok(decoded) => good.push((decoded, 0..rows.len())),
            Err(error)
                if rows.len() > 1 && matches!(error.kind(), ErrorKind::Corrupt | ErrorKind::Format) =>
            {
                let middle = rows.start + rows.len() / 2;
                self.take(root, rows.start..middle, good)?;
                self.take(root, middle..rows.end, good)?;
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }
}

/// An array of a fixed shape cannot show a null among its numbers, but a list can.
fn as_plain_list(array: &dyn Array) -> Option<LargeListArray> {
    let (item, size, values, nulls) = array.as_fixed_size_list_opt()?.clone().into_parts();
    let offsets = OffsetBuffer::from_repeated_length(size as usize, array.len());
    LargeListArray::try_new(item, offsets, values, nulls).ok().filter(|it| !it.value_type().is_nested())
}

/// If some parts had to become such lists, all do.
fn join<'a>(parts: impl Iterator<Item = (&'a Column, Range<usize>)> + Clone) -> Option<Column> {
    let (first, _) = parts.clone().next()?;
    if parts.clone().all(|(part, _)| discriminant(&part.data) == discriminant(&first.data)) {
        return Some(first.joined(parts));
    }
    let lists: Vec<Column> =
        parts.map(|part| part.0.joined(std::iter::once(part)).into_list().with_missing_emptied()).collect();
    Some(lists[0].joined(lists.iter().map(|list| (list, 0..list.len()))))
}

/// The rows of one block.
pub(super) struct BatchRows {
    batch: Arc<Batch>,
    rows: Range<usize>,
    /// For each root, if the batch keeps them.
    kept: Vec<OnceLock<Result<Arc<Decoded>>>>,
    fetching: Mutex<()>,
}

impl RecordDetails for BatchRows {
    fn offset(&self, _: usize) -> Option<u64> {
        Some(self.batch.offset)
    }
}

impl BatchRows {
    pub fn random_access(run: &Run) -> RandomAccess {
        let (Self { batch, .. }, rows) = Self::of(run);
        let splits = !batch.layout.is_compressed || batch.layout.size > MOST_UNSPLIT;
        RandomAccess::Framed { starts_unit: rows.start == 0, splits }
    }

    fn keep(&self, root: usize, decode: impl FnOnce() -> Result<Arc<Decoded>>) -> Result<Arc<Decoded>> {
        let Reading { body, left, .. } = &self.batch.reading;
        let counted = || {
            decode().inspect(|_| {
                if left.fetch_sub(self.rows.len(), Ordering::Relaxed) == self.rows.len() {
                    lock(body).take();
                }
            })
        };
        self.kept[root].get_or_init(counted).clone()
    }

    fn kept(&self, root: usize) -> Result<Arc<Decoded>> {
        let batch = &self.batch;
        let Some(decompressors) =
            batch.reading.decompressors.get(root).filter(|_| self.kept[root].get().is_none())
        else {
            return self.keep(root, || {
                batch.decode(&batch.body(), root, self.rows.clone(), &mut Decompressors::default())
            });
        };
        // A decompressor goes only forward, so the blocks that other threads will come for are decoded on the way.
        // A shuffle holds many batches, and each decompressor left open would keep its window.
        let decompressors = &mut *lock(decompressors);
        let blocks = batch.blocks();
        for block in blocks.iter().filter(|it| batch.is_held || it.rows.start <= self.rows.start) {
            let records =
                batch.records.start + block.rows.start as u64..batch.records.start + block.rows.end as u64;
            let _reported_with_its_rows = block.keep(root, || {
                let decoded = batch.decode(&batch.body(), root, block.rows.clone(), decompressors);
                let ended = if block.rows.end == batch.len() {
                    std::mem::take(decompressors).finish()
                } else {
                    Ok(())
                };
                decoded.and_then(|it| ended.map(|()| it)).map_err(|error| error.with_lost_records(records))
            });
        }
        if batch.is_held {
            *decompressors = Decompressors::default();
        }
        self.keep(root, || unreachable!("it is one of the batch's blocks"))
    }

    /// Adds these rows of a root to `good`, up to the first that is damaged.
    fn add(&self, root: usize, rows: Range<usize>, good: &mut DecodedRanges) -> Result<()> {
        match self.batch.keeps.then(|| self.kept(root)) {
            Some(Ok(kept)) => good.push((kept, rows.start - self.rows.start..rows.end - self.rows.start)),
            Some(Err(error)) if self.batch.layout.is_compressed => return Err(error),
            _ => self.batch.take(root, rows, good)?,
        }
        Ok(())
    }

    /// Decodes these roots together, if the file is remote.
    fn will_take(&self, roots: &[usize]) {
        let batch = &self.batch;
        let Some(remote) = batch.remote.as_ref().filter(|_| batch.keeps) else { return };
        if roots.iter().all(|&root| self.kept[root].get().is_some()) {
            return;
        }
        // One thread fetches for all.
        let _fetching = lock(&self.fetching);
        let is_loaded = lock(&batch.reading.body).as_ref().is_some_and(|it| it.file.remote().is_none());
        if is_loaded && batch.is_held {
            // The stored bytes need not stay in memory beside the columns.
            batch.blocks().iter().for_each(|block| roots.iter().for_each(|&root| drop(block.kept(root))));
            *lock(&batch.reading.body) = Some(remote.clone());
        } else if !is_loaded && !batch.layout.is_compressed {
            let lacking = roots.iter().copied().filter(|&root| self.kept[root].get().is_none());
            self.fetch(remote, &lacking.collect::<Vec<_>>());
        }
    }

    /// Fetches about the part of each buffer that these rows take, all at once.
    fn fetch(&self, remote: &Body, roots: &[usize]) {
        let (batch, file) = (&self.batch, (*remote.file).clone().for_new_reader());
        let share =
            |span: &Span, row: usize| (u128::from(span.stored) * row as u128 / batch.len() as u128) as u64;
        let mut hold = |span: &Span| {
            let (start, end) =
                (share(span, self.rows.start), span.stored.min(share(span, self.rows.end) + 16));
            let at = remote.start + span.start;
            file.remote().inspect(|view| view.hold(at + start.saturating_sub(16)..at + end));
        };
        roots.iter().for_each(|&root| batch.node(root).each_buffer(&mut hold));
        let body = Body { file: Arc::new(file), start: remote.start };
        for &root in roots {
            let decode = || batch.decode(&body, root, self.rows.clone(), &mut Decompressors::default());
            let _reported_with_its_rows = self.keep(root, decode);
        }
    }
}

impl Columnar for BatchRows {
    fn of(run: &Run) -> (&Self, Range<usize>) {
        let Some(block) = run.block.details::<Self>() else { unreachable!("a dataset has one format") };
        (block, block.rows.start + run.rows.start..block.rows.start + run.rows.end)
    }

    fn fields(&self) -> &Fields {
        &self.batch.schema.fields
    }

    fn take(&self, root: usize, rows: Range<usize>) -> Partial<DecodedRanges> {
        let mut good = DecodedRanges::new();
        let error = self.add(root, rows, &mut good).err();
        Partial { good, error }
    }

    fn error_at(&self, root: usize, _: usize) -> Option<Error> {
        self.kept.get(root).filter(|_| self.batch.layout.is_compressed)?.get()?.as_ref().err().cloned()
    }

    fn gather(runs: &[Run], places: &[(usize, usize)]) -> Vec<Partial<Option<Column>>> {
        let mut roots: Vec<usize> = places.iter().map(|place| place.0).collect();
        roots.dedup();
        let runs: Vec<_> = runs.iter().map(Self::of).filter(|(_, rows)| !rows.is_empty()).collect();
        runs.iter().for_each(|(block, _)| block.will_take(&roots));
        let (mut taken, mut parts, mut error) = (None, DecodedRanges::new(), None);
        let column = |&(root, nth): &(usize, usize)| {
            if taken.replace(root) != Some(root) {
                parts.clear();
                error = runs.iter().find_map(|(block, rows)| block.add(root, rows.clone(), &mut parts).err());
            }
            let parts = parts.iter().map(|(decoded, rows)| (&decoded.columns[nth], rows.clone()));
            Partial { good: join(parts), error: error.clone() }
        };
        places.iter().map(column).collect()
    }

    fn missing(&self, root: usize, rows: &Range<usize>) -> Option<u64> {
        let (node, stated) = (self.batch.node(root), &self.fields().roots[root]);
        // Their members, values and items have nulls of their own, which the survey must see.
        if stated.fields.len() > 1
            || (matches!(stated.arrow.data_type(), DataType::FixedSizeList(..)) && node.children[0].nulls > 0)
            || matches!(stated.arrow.data_type(), DataType::Struct(_) | DataType::Dictionary(..))
        {
            return None;
        }
        let before = |row: usize| (node.nulls as u128 * row as u128 / node.len as u128) as u64;
        Some(before(rows.end) - before(rows.start))
    }

    /// No rows, since the first rows of a pipe are gone. The survey then looks at all bytes.
    fn first_rows(&self, root: usize, _: usize) -> Option<Result<Decoded>> {
        let field = &self.fields().roots[root].arrow;
        Some(Decoded::new(field, &new_empty_array(field.data_type()), 0))
    }
}
