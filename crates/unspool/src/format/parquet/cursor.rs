//! One root of one row group, decoded once for all threads.
//!
//! A row group can be larger than memory. So whoever needs later rows moves a cursor on, which keeps what was decoded
//! until all those rows have been taken. Pages are claimed in order, decoded side by side, and given their rows in order.

use std::collections::VecDeque;
use std::mem;
use std::ops::Range;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};

use super::fetch::{ChunkFile, extent, holding, is_small};
use super::footer::{PageStarts, decoded_size};
use super::groups::{Access, RowGroup};
use super::library::Decoder;
use super::page::{Page, PageReader, StoredPage};
use super::part::DecodedPart;
use crate::allowance::unaccounted;
use crate::error::{Error, Result};
use crate::io::Seekable;
use crate::panics::lock;

/// Each with some of its rows, counted from its start.
pub(super) type Parts = Vec<(Arc<DecodedPart>, Range<usize>)>;

pub(super) struct Cursor {
    root: usize,
    /// Those that it decodes.
    pub rows: Range<usize>,
    state: Mutex<State>,
    page_decoded: Condvar,
    /// The row from which it cannot be decoded, and why.
    ///
    /// No later page is tried: a wrong count in this one's header would shift its values to other rows.
    error: OnceLock<(usize, Error)>,
}

#[derive(Default)]
struct State {
    source: Source,
    /// Each with the number of its rows that nobody has taken.
    kept: VecDeque<(Arc<DecodedPart>, usize)>,
    /// Where those end.
    end: usize,
    /// Rows that were decoded again, since skipping a record asks for its neighbours twice.
    again: Vec<Arc<DecodedPart>>,
}

#[derive(Default)]
enum Source {
    #[default]
    Unopened,
    Pages(Box<Pages>),
    /// For the library, from the first row that is not kept on.
    File(Box<ChunkFile>),
    Library(Box<Decoder>),
    Done,
}

struct Pages {
    reader: PageReader,
    /// Empty if the chunk is read whole.
    starts: PageStarts,
    claimed: VecDeque<Claimed>,
    /// Its last row may go on in the next page.
    open: Option<Page>,
    /// The first row of that one, or else of the next.
    row: usize,
}

struct Claimed {
    offset: u64,
    /// A guess, unless it is known that no row goes on in the next page.
    rows: usize,
    is_exact: bool,
    outcome: Option<Result<Option<Page>>>,
}

/// What a thread that has time did for a cursor.
#[derive(PartialEq)]
pub(super) enum Help {
    Given,
    /// Its next rows are too far ahead.
    Needless,
    /// All its rows are done or in the hands of others.
    Impossible,
}

impl Cursor {
    pub fn new(root: usize, rows: Range<usize>) -> Self {
        let state = Mutex::new(State { end: rows.start, ..State::default() });
        Self { root, rows, state, page_decoded: Condvar::new(), error: OnceLock::new() }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    pub fn error_at(&self, row: usize) -> Option<Error> {
        self.error.get().filter(|(first, _)| *first <= row).map(|(_, error)| error.clone())
    }

    pub fn is_unopened(&self) -> bool {
        !self.rows.is_empty() && self.state.try_lock().is_ok_and(|it| matches!(it.source, Source::Unopened))
    }

    /// Starts reading, as one of `among` roots, from a `file` that holds its small chunks.
    pub fn open_with(&self, group: &RowGroup, file: &Seekable, among: usize) {
        let mut state = self.lock();
        if matches!(state.source, Source::Unopened) {
            let opened = self.open(group, file.clone(), among).map(|source| state.source = source);
            self.settle(&mut state, group, opened);
        }
    }

    fn open(&self, group: &RowGroup, file: Seekable, among: usize) -> Result<Source> {
        let (footer, chunks) = (&group.footer, group.footer.chunks(group.index, self.root));
        let file = ChunkFile::new(file, group.limits, chunks);
        group.limits.check_record(decoded_size(chunks) / group.len as u64)?;
        let reader = || PageReader::new(file.clone(), chunks.first()?, footer.layout(self.root)?);
        let Some(mut pages) = reader() else { return Ok(self.for_library(group, file, among)) };
        let is_large = !is_small(&chunks[0]);
        // A small remote chunk is at hand, but its index is another request away.
        let seeks = self.rows.len() < group.len && (is_large || file.whole.remote().is_none());
        let starts = match seeks.then(reader).flatten() {
            Some(reader) => footer.page_starts(group.index, self.root, reader)?,
            None => PageStarts::default(),
        };
        let mut row = 0;
        if !starts.is_empty() {
            let first = starts[starts.partition_point(|it| it.row <= self.rows.start) - 1];
            // The first page follows the dictionary, which is then read on the way.
            pages.left.start = if first.row > 0 { first.offset } else { pages.left.start };
            pages.left.end = starts[starts.partition_point(|it| it.row < self.rows.end)].offset;
            row = first.row;
        }
        if is_large && (group.access != Access::Picked || starts.is_empty()) {
            pages.file.stream(pages.left.clone(), among);
        }
        Ok(Source::Pages(Box::new(Pages {
            reader: pages,
            starts,
            claimed: VecDeque::new(),
            open: None,
            row,
        })))
    }

    fn for_library(&self, group: &RowGroup, mut file: ChunkFile, among: usize) -> Source {
        let chunks = group.footer.chunks(group.index, self.root);
        chunks.iter().filter(|it| !is_small(it)).for_each(|it| file.stream(extent(it), among * chunks.len()));
        Source::File(Box::new(file))
    }

    /// Decodes the rows before `end`, or up to an error. Unless it `waits`, it says no where it would wait for another thread.
    pub fn advance(&self, group: &RowGroup, end: usize, waits: bool) -> bool {
        let end = end.min(self.rows.end);
        let Some(mut state) = (if waits { Some(self.lock()) } else { self.state.try_lock().ok() }) else {
            return false;
        };
        while state.end < end && !matches!(state.source, Source::Done) {
            state = match &state.source {
                Source::Pages(pages) if pages.has_claimed(end) && !waits => return false,
                Source::Pages(pages) if pages.has_claimed(end) => {
                    self.page_decoded.wait(state).unwrap_or_else(PoisonError::into_inner)
                }
                _ => self.step(state, group),
            };
        }
        true
    }

    /// Decodes the next rows that no thread has, if they start before `horizon`.
    pub fn help(&self, group: &RowGroup, horizon: usize) -> Help {
        let Ok(mut state) = self.state.try_lock() else { return Help::Impossible };
        loop {
            let (next, decodes) = match &state.source {
                Source::Done => return Help::Impossible,
                Source::Pages(pages) if pages.reader.left.is_empty() => return Help::Impossible,
                Source::Pages(pages) => (pages.claimed_end(), true),
                source => (state.end, matches!(source, Source::Library(_))),
            };
            if next >= horizon {
                return Help::Needless;
            }
            state = self.step(state, group);
            if decodes {
                return Help::Given;
            }
        }
    }

    /// Gets on by one page or one batch. A page is decoded without the lock.
    fn step<'a>(&'a self, mut state: MutexGuard<'a, State>, group: &RowGroup) -> MutexGuard<'a, State> {
        let outcome = match &mut state.source {
            Source::Unopened => {
                let file = holding(&group.file, group.footer.chunks(group.index, self.root).iter());
                self.open(group, file, 1).map(|source| state.source = source)
            }
            Source::Pages(pages) => {
                if let Some(page) = pages.claim(group, self.root) {
                    drop(state);
                    let (offset, outcome) = (page.offset, page.decode());
                    state = self.lock();
                    if let Source::Pages(pages) = &mut state.source
                        && let Some(claimed) = pages.claimed.iter_mut().find(|it| it.offset == offset)
                    {
                        claimed.outcome = Some(outcome);
                    }
                }
                self.page_decoded.notify_all();
                unaccounted(|| self.place(&mut state, group))
            }
            Source::File(file) => {
                let (file, rows) = ((**file).clone(), state.end..self.rows.end);
                Decoder::new(&group.footer, group.index, self.root, rows, file)
                    .map(|decoder| state.source = Source::Library(Box::new(decoder)))
            }
            Source::Library(decoder) => decoder.next_part().map(|part| self.keep(&mut state, part, group)),
            Source::Done => Ok(()),
        };
        self.settle(&mut state, group, outcome);
        state
    }

    /// Frees the decoder once it has done its rows or has failed: a shuffle holds many row groups.
    fn settle(&self, state: &mut State, group: &RowGroup, outcome: Result<()>) {
        if let Err(error) = outcome {
            let lost = group.first_record + state.end as u64..group.first_record + group.len as u64;
            self.error.get_or_init(|| (state.end, error.with_lost_records(lost)));
        }
        if state.end >= self.rows.end || self.error.get().is_some() {
            state.source = Source::Done;
        }
    }

    /// Keeps the pages whose turn has come. The library takes over at one that was refused.
    fn place(&self, state: &mut State, group: &RowGroup) -> Result<()> {
        let Source::Pages(pages) = &mut state.source else { return Ok(()) };
        let mut parts = Vec::new();
        let outcome = pages.place(group.len, &mut parts);
        if let Ok(None) = outcome {
            state.source = self.for_library(group, pages.reader.file.clone(), 1);
        }
        parts.into_iter().for_each(|part| self.keep(state, part, group));
        outcome.map(drop)
    }

    fn keep(&self, state: &mut State, mut part: DecodedPart, group: &RowGroup) {
        let wanted = part.rows.start.max(self.rows.start)..part.rows.end.min(self.rows.end);
        if !wanted.is_empty() {
            if group.access == Access::Held {
                part.keep(wanted.clone());
            }
            state.end = wanted.end;
            state.kept.push_back((Arc::new(part), wanted.len()));
        }
    }

    /// Adds these rows to `parts`, or those before an error.
    pub fn find(&self, group: &RowGroup, mut rows: Range<usize>, parts: &mut Parts) -> Result<()> {
        let mut state = self.lock();
        if state.end < rows.end.min(self.rows.end) {
            drop(state);
            self.advance(group, rows.end, true);
            state = self.lock();
        }
        while !rows.is_empty() {
            let at = state.kept.partition_point(|(part, _)| part.rows.end <= rows.start);
            let part = match state.kept.get(at).filter(|(part, _)| part.rows.start <= rows.start) {
                Some((part, _)) => part.clone(),
                None => self.again(&mut state, group, rows.clone())?,
            };
            let (start, end) = (part.rows.start, part.rows.end.min(rows.end));
            parts.push((part, rows.start - start..end - start));
            rows.start = end;
        }
        Ok(())
    }

    /// What has the first of `rows`, which is no longer kept or never was.
    fn again(&self, state: &mut State, group: &RowGroup, rows: Range<usize>) -> Result<Arc<DecodedPart>> {
        self.error_at(rows.start).map_or(Ok(()), Err)?;
        let find =
            |again: &[Arc<DecodedPart>]| again.iter().find(|it| it.rows.contains(&rows.start)).cloned();
        if let Some(part) = find(&state.again) {
            return Ok(part);
        }
        let end = self.error.get().map_or(group.len, |it| it.0).min(rows.start + 16 * rows.len());
        let fresh = Self::new(self.root, rows.start..end);
        fresh.advance(group, end, true);
        fresh.error_at(rows.start).map_or(Ok(()), Err)?;
        state.again = fresh.drain();
        let Some(part) = find(&state.again) else { unreachable!("a cursor keeps its rows or an error") };
        Ok(part)
    }

    /// Marks these rows as copied, and frees what has no others left.
    pub fn release(&self, rows: Range<usize>) {
        let kept = &mut self.lock().kept;
        let first = kept.partition_point(|(part, _)| part.rows.end <= rows.start);
        for (part, untaken) in kept.range_mut(first..).take_while(|(part, _)| part.rows.start < rows.end) {
            *untaken = untaken.saturating_sub(part.rows.end.min(rows.end) - part.rows.start.max(rows.start));
        }
        while kept.len() > 1 && kept.pop_front_if(|(_, untaken)| *untaken == 0).is_some() {}
    }

    /// Gives up all that it keeps.
    pub fn drain(&self) -> Vec<Arc<DecodedPart>> {
        mem::take(&mut self.lock().kept).into_iter().map(|(part, _)| part).collect()
    }
}

impl Pages {
    /// About where the rows end that are decoded or being decoded.
    fn claimed_end(&self) -> usize {
        self.row
            + self.open.as_ref().map_or(0, Page::rows)
            + self.claimed.iter().map(|it| it.rows).sum::<usize>()
    }

    /// Whether other threads are decoding all that the rows before `end` seem to need.
    fn has_claimed(&self, end: usize) -> bool {
        self.claimed.back().is_some_and(|last| {
            let unfinished = if last.is_exact { 0 } else { last.rows };
            self.reader.left.is_empty() || self.claimed_end() - unfinished >= end
        })
    }

    /// The next page, for the caller to decode. If there is none, that is its outcome.
    fn claim(&mut self, group: &RowGroup, root: usize) -> Option<StoredPage> {
        let page = match self.reader.next() {
            Ok(Some(page)) => page,
            found => {
                let (offset, outcome) = (self.reader.left.end, Some(found.map(|_| None)));
                self.reader.left.start = offset;
                self.claimed.push_back(Claimed { offset, rows: 0, is_exact: true, outcome });
                return None;
            }
        };
        let all = group.footer.chunks(group.index, root)[0].num_values().max(1) as u128;
        let rows = page.stated_rows().unwrap_or((page.values() as u128 * group.len as u128 / all) as usize);
        self.claimed.push_back(Claimed {
            offset: page.offset,
            rows,
            is_exact: page.rows().is_some(),
            outcome: None,
        });
        Some(page)
    }

    /// Makes parts of the decoded pages that no other comes before. `None` at one that does not fit.
    fn place(&mut self, len: usize, parts: &mut Vec<DecodedPart>) -> Result<Option<()>> {
        while let Some(Claimed { is_exact, outcome: Some(outcome), .. }) =
            self.claimed.pop_front_if(|it| it.outcome.is_some())
        {
            if outcome?.and_then(|page| self.place_one(page, is_exact, len, parts)).is_none() {
                return Ok(None);
            }
        }
        Ok(Some(()))
    }

    fn place_one(
        &mut self,
        mut page: Page,
        is_exact: bool,
        len: usize,
        parts: &mut Vec<DecodedPart>,
    ) -> Option<()> {
        let end = page.end;
        if !page.starts_row() {
            self.open.as_mut()?.finish_from(&mut page)?;
        }
        if page.rows() > 0
            && let Some(whole) = self.open.replace(page)
        {
            self.add(whole, parts)?;
        }
        let next = self.row + self.open.as_ref().map_or(0, Page::rows);
        let listed =
            self.starts.binary_search_by_key(&end, |it| it.offset).ok().map(|at| self.starts[at].row);
        let stated = listed.or((self.starts.is_empty() && end == self.reader.left.end).then_some(len));
        stated.map_or(next <= len, |stated| stated == next).then_some(())?;
        match self.open.take_if(|_| is_exact || stated.is_some()) {
            Some(whole) => self.add(whole, parts),
            None => Some(()),
        }
    }

    fn add(&mut self, page: Page, parts: &mut Vec<DecodedPart>) -> Option<()> {
        let part = page.into_part(self.row)?;
        self.row = part.rows.end;
        parts.push(part);
        Some(())
    }
}
