//! Reading the bytes of any record of indexed files.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::SystemTime;

use super::cursors::Cursors;
use crate::buffer::Buffer;
use crate::catalog::Files;
use crate::error::{Error, Partial, Result};
use crate::hash;
use crate::index::{Budget, Index, Indexer, Stamp};
use crate::io::{Input, Seekable, Source, most_open_files};
use crate::record::{Block, Bytes, Framed, Framer, OpenFile, Reader, RecordLayout, Run};
use crate::scan::Pacing;

const CACHED_PAGES: usize = 64 << 20;
/// In the whole process, however many datasets it has.
const OPEN_FILES: usize = 256;
/// An inflater reads this far ahead.
const HORIZON_MARGIN: u64 = 32 << 10;
/// A record of this size is left in its file, if the format can read just some of its fields.
const LEFT_FROM: u64 = 1 << 20;

pub(crate) struct RecordReader {
    pub(crate) files: Arc<Files>,
    pub(super) pacing: Pacing,
    entries: Vec<Option<Entry>>,
    pages: Budget,
    /// Never waited for, since after a `fork` the lock may belong to a thread that does not exist.
    spares: Mutex<Spares>,
    cursors: Cursors,
}

struct Entry {
    index: Arc<Index>,
    /// Takes its place once it proves damaged.
    rebuilt: OnceLock<Arc<Index>>,
    opened: Arc<OpenFile>,
    data: OnceLock<KeptOpen>,
}

struct KeptOpen {
    data: Seekable,
    modified: Option<SystemTime>,
}

static KEPT_OPEN: AtomicUsize = AtomicUsize::new(0);

impl KeptOpen {
    fn new(data: &Seekable) -> Option<Self> {
        let most = OPEN_FILES.min(most_open_files() / 2);
        KEPT_OPEN.fetch_update(Relaxed, Relaxed, |count| (count < most).then_some(count + 1)).ok()?;
        Some(Self { data: data.clone(), modified: data.modified() })
    }
}

impl Drop for KeptOpen {
    fn drop(&mut self) {
        KEPT_OPEN.fetch_sub(1, Relaxed);
    }
}

/// What earlier reads left that the next one may go on with.
#[derive(Default)]
struct Spares {
    framed: Option<(usize, Vec<Run>)>,
    /// The one that framed them. After a `fork`, a thread that does not exist may be decoding them.
    process: u32,
}

/// Consecutive records of one file, and what kept any of them from being read.
pub(crate) struct LoadedRange(Partial<Vec<Run>>);

/// One record; `None` if it is damaged, and has been reported.
pub(crate) type Slot = Result<Option<Run>>;

impl RecordReader {
    pub(crate) fn new(files: Arc<Files>, indexes: Vec<Option<Arc<Index>>>, pacing: Pacing) -> Self {
        let entry = |(file, index): (usize, Option<Arc<Index>>)| {
            let index = index?;
            let opened = Arc::new(OpenFile::new(file, Some(&files.sources[file]), index.compression));
            Some(Entry { index, rebuilt: OnceLock::new(), opened, data: OnceLock::new() })
        };
        let entries = indexes.into_iter().enumerate().map(entry).collect();
        Self {
            files,
            pacing,
            entries,
            pages: Budget::new(CACHED_PAGES),
            spares: Mutex::default(),
            cursors: Cursors::default(),
        }
    }

    fn entry(&self, file: usize) -> &Entry {
        let Some(entry) = &self.entries[file] else { unreachable!("only indexed files are asked for") };
        entry
    }

    /// Of the files as they are now, where they lie, and the limits that decide which records are sound.
    pub(crate) fn version(&self) -> u64 {
        let each = |(source, entry): (&Source, &Entry)| {
            format!("{:?} {:?}{}", source.path, entry.index.stamp, entry.index.companion_version())
        };
        let files = self.files.sources.iter().zip(self.entries.iter().flatten()).map(each);
        let reading = [self.files.format_id(), format!("{:?}", self.files.limits)];
        hash::seed(&files.chain(reading).map(|it| hash::text(&it)).collect::<Vec<_>>())
    }

    pub(crate) fn locate(&self, error: Error, file: usize, record: u64) -> Error {
        let opened = &self.entry(file).opened;
        match self.bounds(file, record..record + 1).ok().filter(|_| self.index(file).has_ranges) {
            Some(bounds) => opened.locate(error, record, bounds[0]),
            None => error.in_file(&opened.path).in_record(record),
        }
    }

    /// For what was read and checked when it was opened.
    pub(crate) fn index(&self, file: usize) -> &Arc<Index> {
        &self.entry(file).index
    }

    /// Asks the index, and builds it again if it proves damaged.
    pub(crate) fn ask<T>(&self, file: usize, question: impl Fn(&Index) -> Option<T>) -> Result<T> {
        let entry = self.entry(file);
        if let Some(answer) = question(entry.rebuilt.get().unwrap_or(&entry.index)) {
            return Ok(answer);
        }
        let index = Indexer { checks: true, ..Indexer::new(&self.files, self.pacing) }.one(file)?;
        let answer = question(&index).filter(|_| index.stamp == entry.index.stamp);
        let _another_thread_was_first = entry.rebuilt.set(index);
        answer.ok_or_else(|| Stamp::changed().in_file(&entry.opened.path))
    }

    pub(super) fn opened(&self, file: usize) -> &Arc<OpenFile> {
        &self.entry(file).opened
    }

    pub(super) fn data(&self, file: usize) -> Result<Seekable> {
        let entry = self.entry(file);
        if let Some(kept) = entry.data.get() {
            return Ok(kept.data.clone());
        }
        let data = entry.index.stamp.reopen(&self.files.sources[file]);
        let data = data.map_err(|error| error.in_file(&entry.opened.path))?;
        if let Some(kept) = KeptOpen::new(&data) {
            let _another_thread_was_first = entry.data.set(kept);
        }
        Ok(data)
    }

    pub(super) fn keeps_open(&self, file: usize) -> bool {
        self.entry(file).data.get().is_some()
    }

    /// A file that is kept open can still be written over in place.
    pub(super) fn check_unchanged(&self, file: usize) -> Result<()> {
        let entry = self.entry(file);
        match entry.data.get() {
            Some(kept) if kept.data.modified() != kept.modified => {
                Err(Stamp::changed().in_file(&entry.opened.path))
            }
            _ => Ok(()),
        }
    }

    /// After the parsing of records that were left in their files, and so were read only then.
    pub(crate) fn check_left(&self, runs: &[Run]) -> Result<()> {
        let left = runs.iter().filter(|run| matches!(run.block.bytes, Bytes::InFile(_)));
        let files: BTreeSet<usize> = left.map(|run| run.block.file.index).collect();
        files.into_iter().try_for_each(|file| self.check_unchanged(file))
    }

    pub(super) fn bounds(&self, file: usize, records: Range<u64>) -> Result<Vec<u64>> {
        self.ask(file, |index| index.bounds(records.clone(), &self.pages))
    }

    /// Starts the disk or the network on records that will be read soon.
    pub fn will_need(&self, file: usize, records: Range<u64>) {
        let bound = |record: u64, side: usize| Some(self.bounds(file, record..record + 1).ok()?[side]);
        if self.index(file).is_direct()
            && let Some((start, end)) = bound(records.start, 0).zip(bound(records.end - 1, 1))
            && !self.leaves(end - start, records.end - records.start)
            && let Ok(data) = self.data(file)
        {
            data.will_need(start, end - start);
        }
    }

    fn leaves(&self, size: u64, records: u64) -> bool {
        (size / records >= LEFT_FROM && self.files.format.has_members()) || self.files.format.links_files()
    }

    pub fn read(&self, file: usize, records: Range<u64>) -> LoadedRange {
        let loaded = self.read_unchecked(file, records.clone(), records.end);
        match self.check_unchanged(file) {
            Ok(()) => loaded,
            Err(error) => LoadedRange(Partial { good: Vec::new(), error: Some(error) }),
        }
    }

    /// No later read is expected to go on from record `stop`.
    fn read_unchecked(&self, file: usize, records: Range<u64>, stop: u64) -> LoadedRange {
        let index = self.index(file);
        let read = if !index.has_ranges {
            self.framed(file, records, stop)
        } else {
            self.bounds(file, records.clone()).and_then(|bounds| {
                let (start, end, is_block) = (bounds[0], bounds[bounds.len() - 1], stop == records.end);
                // A block of gzip starts at a checkpoint, and a decompressor that went on would fetch far ahead.
                let goes_on = match index.has_frames() {
                    true => !self.ask(file, |index| Some(index.starts_frame(records.end)))?,
                    false => index.compression.is_some() && !is_block,
                };
                let _promise = (goes_on && is_block && start < end).then(|| self.cursors.promise(file, end));
                let mut cursor = match is_block {
                    true => index.has_frames().then(|| self.cursors.take_for_block(file, start)),
                    false => index.compression.map(|_| self.cursors.take(file, start)),
                }
                .flatten();
                let block = self.block(file, records.start, bounds, &mut cursor, Reader::Same)?;
                cursor.filter(|_| goes_on).into_iter().for_each(|cursor| self.cursors.keep(file, cursor));
                Ok(Partial::whole(vec![Run::whole(block)]))
            })
        };
        LoadedRange(read.unwrap_or_else(|error| Partial { good: Vec::new(), error: Some(error) }))
    }

    /// Some bytes of a plain file.
    pub(crate) fn read_part(&self, file: usize, offset: u64, out: &mut [u8]) -> Result<()> {
        let read = self.data(file)?.read_at(out, offset);
        self.check_unchanged(file).and(read)
    }

    /// A record's bytes after decompression, and their offset.
    pub(crate) fn stored_at(&self, file: usize, record: u64) -> Result<(Vec<u8>, u64)> {
        let bounds = self.bounds(file, record..record + 1)?;
        let read = || {
            self.files.limits.check_record((bounds[1] - bounds[0]).saturating_sub(LEFT_FROM))?;
            let mut bytes = vec![0; (bounds[1] - bounds[0]) as usize];
            if self.index(file).compression.is_none() {
                self.data(file)?.read_at(&mut bytes, bounds[0])?;
            } else if self.advance(file, None, bounds[0]..bounds[1])?.fill(&mut bytes) < bytes.len() {
                return Err(Stamp::changed());
            }
            Ok((bytes, bounds[0]))
        };
        read().map_err(|error: Error| self.entry(file).opened.locate(error, record, bounds[0]))
    }

    pub fn pick(&self, loaded: &LoadedRange, file: usize, record: u64) -> Slot {
        let Partial { good: runs, error } = &loaded.0;
        if self.index(file).is_lost(record) {
            return Ok(None);
        }
        let run = runs.get(runs.partition_point(|run| run.records().end <= record));
        let Some(Run { block, .. }) = run.filter(|run| run.records().contains(&record)) else {
            return Err(error
                .clone()
                .unwrap_or_else(|| Stamp::changed().in_file(&self.entry(file).opened.path)));
        };
        let row = (record - block.first_record) as usize;
        Ok(Some(Run { block: block.clone(), rows: row..row + 1 }))
    }

    /// Records by file and number. They are read in stored order, and neighbours together.
    pub fn fetch(&self, places: &[(usize, u64)]) -> Vec<Slot> {
        let mut order: Vec<usize> = (0..places.len()).collect();
        order.sort_unstable_by_key(|&nth| places[nth]);
        let (mut slots, mut left): (Vec<Slot>, _) = (vec![Ok(None); places.len()], &order[..]);
        while let Some(&first) = left.first() {
            let (file, start) = places[first];
            let is_framed = !self.index(file).has_ranges;
            let cut = is_framed.then(|| self.ask(file, |index| index.next_cut(start)).ok()).flatten();
            let is_apart = |pair: &[usize]| {
                let (next_file, next) = places[pair[1]];
                next_file != file || cut.map_or(next > places[pair[0]].1 + 1, |cut| next >= cut)
            };
            let (together, rest) =
                left.split_at(left.windows(2).position(is_apart).map_or(left.len(), |at| at + 1));
            let loaded =
                self.read_unchecked(file, start..places[together[together.len() - 1]].1 + 1, u64::MAX);
            together.iter().for_each(|&nth| slots[nth] = self.pick(&loaded, file, places[nth].1));
            left = rest;
        }
        for of_one_file in order.chunk_by(|&a, &b| places[a].0 == places[b].0) {
            if let Err(error) = self.check_unchanged(places[of_one_file[0]].0) {
                of_one_file.iter().for_each(|&nth| slots[nth] = Err(error.clone()));
            }
        }
        slots
    }

    /// `cursor` is a decompressor that has not passed the records, and ends up behind them.
    pub(super) fn block(
        &self,
        file: usize,
        first_record: u64,
        bounds: Vec<u64>,
        cursor: &mut Option<Input>,
        reader: Reader,
    ) -> Result<Block> {
        let (opened, start, size) =
            (&self.entry(file).opened, bounds[0], bounds[bounds.len() - 1] - bounds[0]);
        for (record, pair) in (first_record..).zip(bounds.windows(2)) {
            // A limit counts neither the framing nor what is no part of a record.
            let checked = self.files.limits.check_record((pair[1] - pair[0]).saturating_sub(LEFT_FROM));
            if !self.index(file).is_lost(record) {
                checked.map_err(|error| opened.locate(error, record, pair[0]))?;
            }
        }
        let index = self.index(file);
        let is_all = index.is_checked_whole() && bounds.len() as u64 > index.records;
        let mut read = || {
            let mut bytes = Buffer::default();
            if opened.compression.is_some() || cursor.is_some() {
                let input = self.advance(file, cursor.take(), start..start + size)?;
                bytes.grow_to(size as usize);
                let input = cursor.insert(input);
                if input.fill(bytes.append(size as usize)) < size as usize {
                    let listed = index.is_checked_whole().then(|| input.check_end(index.extent));
                    return input.end().and(listed.unwrap_or(Ok(()))).and(Err(Stamp::changed()));
                }
                if is_all && opened.compression.is_some() {
                    input.check_end(index.extent)?;
                }
            } else if reader == Reader::Other || self.leaves(size, bounds.len() as u64 - 1) {
                return self.data(file).map(Bytes::InFile);
            } else {
                bytes.grow_to(size as usize);
                self.data(file)?.read_at(bytes.append(size as usize), start)?;
            }
            Ok(Bytes::Loaded(bytes))
        };
        let bytes = read().map_err(|error: Error| opened.locate(error, first_record, start))?;
        let loaded =
            if let (Bytes::Loaded(bytes), true) = (&bytes, is_all) { Some(&bytes[..]) } else { None };
        index.check_whole(loaded).map_err(|error| error.in_file(&opened.path))?;
        let block = Block {
            file: opened.clone(),
            first_record,
            bounds,
            bytes,
            density: 1.0,
            layout: RecordLayout::Plain,
        };
        let index = crate::index::IndexOf { index, files: &self.files, file };
        Ok(self.files.format.lay_out(block, &self.files.limits, &index))
    }

    /// For records of a plain remote file, which are best fetched as one stream.
    pub(super) fn stream(&self, file: usize, records: &Range<u64>) -> Result<Option<Input>> {
        if !self.files.sources[file].is_remote()
            || self.files.format.links_files()
            || self.index(file).compression.is_some()
            || records.is_empty()
        {
            return Ok(None);
        }
        let start = self.bounds(file, records.start..records.start + 1)?[0];
        let (end, data) = (self.bounds(file, records.end - 1..records.end)?[1], self.data(file)?);
        Ok((!self.leaves(end - start, records.end - records.start))
            .then(|| Input::starting_at(data.up_to(end), start)))
    }

    /// A decompressor at the start of `range`. The stream of a plain file is there already.
    fn advance(&self, file: usize, cursor: Option<Input>, range: Range<u64>) -> Result<Input> {
        let offset = range.start;
        let Some(compression) = self.index(file).compression else {
            return cursor.ok_or_else(Stamp::changed);
        };
        let passed = cursor.as_ref().map_or(0, Input::position);
        let mut input = match (self.ask(file, |index| index.checkpoint(offset, passed))?, cursor) {
            (None, Some(cursor)) => cursor,
            (checkpoint, _) => {
                let sums = self.ask(file, |index| index.sums(&self.pages))?;
                // So that little of the next block is fetched with this one.
                let horizon = self.ask(file, |index| index.stored_offset(range.end))? + HORIZON_MARGIN;
                Input::resuming(
                    self.data(file)?.with_horizon(horizon),
                    compression,
                    checkpoint.as_ref(),
                    sums,
                )?
            }
        };
        input.skip(offset - input.position());
        Ok(input)
    }

    pub(super) fn format_framer(&self, file: usize, start: u64) -> Result<Option<Box<dyn Framer>>> {
        let mut framer = self.files.framer_of(file, self.data(file)?)?;
        if let Some(framer) = &mut framer {
            let [record, bound] = self.ask(file, |index| index.last_cut(start))?;
            framer.skip_to(start);
            framer.follows_cut(record, bound);
        }
        Ok(framer)
    }

    /// At least these records, as the format's framer finds them.
    fn framed(&self, file: usize, records: Range<u64>, stop: u64) -> Result<Partial<Vec<Run>>> {
        let covers = |(spare, runs): &(usize, Vec<Run>)| {
            let ends = runs.first().zip(runs.last()).filter(|_| *spare == file);
            ends.is_some_and(|(first, last)| {
                first.records().start <= records.start && records.end <= last.records().end
            })
        };
        let process = std::process::id();
        let spares = self.spares.try_lock().ok().filter(|it| it.process == process);
        if let Some((_, runs)) = spares.and_then(|it| it.framed.clone().filter(covers)) {
            return Ok(Partial::whole(runs));
        }
        let (mut framer, mut read) = (self.format_framer(file, records.start)?, Partial::whole(Vec::new()));
        framer.iter_mut().for_each(|framer| framer.will_stop_at(stop));
        // Where the whole file is framed in any case, the next read will want the rest.
        let end = self.ask(file, |index| index.next_cut(records.end - 1))?;
        let end = if end == self.index(file).records && self.files.format.has_members() {
            end
        } else {
            records.end
        };
        while let Some(mut next) = framer.take() {
            let Framed { block, end: ending } = next.next(Reader::Other);
            read.good.extend(block.map(Run::whole));
            let goes_on = ending.as_ref().is_none_or(|ending| ending.is_err() && next.recover());
            read.error = read.error.or(ending.and_then(Result::err));
            framer =
                (goes_on && read.good.last().is_none_or(|run: &Run| run.records().end < end)).then_some(next);
        }
        // A part of a unit is decoded only up to `stop`, though its last run may reach further.
        let serves_others = stop == u64::MAX || !self.files.format.splits_units();
        if serves_others && let (None, Ok(mut spares)) = (&read.error, self.spares.try_lock()) {
            *spares = Spares { framed: Some((file, read.good.clone())), process };
        }
        Ok(read)
    }
}
