//! Which job comes next, within a budget of bytes. There are no threads here.
//!
//! Records move from a file's `Queue` to `ready` in order, are cut into pieces, and wait in
//! `pieces` until they are delivered. Pieces end where batches end, so that a batch is normally
//! built in place by one thread. The oldest piece always proceeds, whatever its size.
//!
//! Where little is kept of each record and there are files enough, each thread instead sweeps
//! through a file of its own, and only outputs wait in the queues. Then no bytes pass between
//! cores, and compressed files of any size are inflated side by side.

mod deferral;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, VecDeque};
use std::mem::take;
use std::task::Poll;

use super::{Feed, Pacing, RowRange};
use crate::error::{Error, Result};

/// Small batches share a piece, up to this many.
const MOST_PARTS: usize = 64;
/// From this size on, as with a chunk of CBF, the next block is loaded early.
const LARGE_BLOCK: usize = 8 << 20;
/// Bytes of output for each stored byte below which files are swept.
const SWEEP_BELOW: f64 = 1.0 / 16.0;
/// A sweep takes whole blocks, in which tiny records could each bring a large default.
const SWEPT_ROW_SIZE: usize = 512;

pub(crate) enum Job<I: Feed> {
    /// Find more records, opening the file if it is not open yet.
    Frame { file: usize, feed: Option<I> },
    /// Find more records, and work on them at once.
    Sweep { file: usize, feed: Option<I> },
    /// Each part lies within one batch. `start` counts the records before it.
    Piece { start: u64, parts: Vec<Vec<I::RowRange>>, cost: usize },
}

pub(crate) struct Done<T> {
    pub outputs: Vec<T>,
    /// The records worked on, and the stored bytes that were read of them.
    pub rows: usize,
    pub stored: usize,
    /// Bytes of output.
    pub size: usize,
    /// Bytes that decoders took on the way there.
    pub decoded: usize,
    pub error: Option<Error>,
}

impl<T> Default for Done<T> {
    fn default() -> Self {
        Self { outputs: Vec::new(), rows: 0, stored: 0, size: 0, decoded: 0, error: None }
    }
}

/// What one job on a file gave.
pub(crate) enum Item<R, T> {
    Found(R),
    Swept(Done<T>),
}

impl<R: RowRange, T> Item<R, T> {
    fn held(&self) -> usize {
        match self {
            Self::Found(run) => run.loaded_size(),
            Self::Swept(done) => done.size,
        }
    }
}

struct Queue<I: Feed, T> {
    feed: Option<I>,
    busy: bool,
    /// The memory that its last block took.
    last_loaded: usize,
    items: VecDeque<Item<I::RowRange, T>>,
    end: Option<Result<()>>,
}

struct Piece<T> {
    start: u64,
    rows: usize,
    /// Its share of `held`, and the part of that which its stored records take.
    held: usize,
    loaded: usize,
    done: Option<Done<T>>,
}

impl<T> Piece<T> {
    fn of(start: u64, parts: &[Vec<impl RowRange>]) -> Self {
        let loaded = parts.iter().flatten().map(RowRange::loaded_size).sum();
        Self {
            start,
            rows: parts.iter().flatten().map(RowRange::len).sum(),
            held: loaded,
            loaded,
            done: None,
        }
    }

    fn done(start: u64, done: Done<T>) -> Self {
        Self { start, rows: done.rows, held: done.size, loaded: 0, done: Some(done) }
    }
}

enum Choice {
    Deferred,
    Frame { queue: usize },
    Cut { rows: usize },
}

pub(crate) struct Schedule<I: Feed, T> {
    pacing: Pacing,
    pub idle_threads: usize,
    files: usize,
    /// The file of the first queue.
    head: usize,
    queues: VecDeque<Queue<I, T>>,
    ready: VecDeque<I::RowRange>,
    ready_rows: usize,
    ready_size: usize,
    /// Records cut so far.
    position: u64,
    pieces: VecDeque<Piece<T>>,
    /// The records and the cost of the pieces that no thread has, by their start.
    deferred: BTreeMap<u64, (Vec<I::RowRange>, usize)>,
    /// Bytes in queues, `ready` and pieces.
    held: usize,
    /// An error that comes after all that is ready.
    error: Option<Error>,
    stopped: bool,
}

impl<I: Feed, T> Schedule<I, T> {
    pub fn new(files: usize, pacing: Pacing) -> Self {
        Self {
            pacing,
            idle_threads: 0,
            files,
            head: 0,
            queues: VecDeque::new(),
            ready: VecDeque::new(),
            ready_rows: 0,
            ready_size: 0,
            position: 0,
            pieces: VecDeque::new(),
            deferred: BTreeMap::new(),
            held: 0,
            error: None,
            stopped: false,
        }
    }

    pub fn is_stopped(&self) -> bool {
        self.stopped
    }

    /// Gives up what is in flight.
    pub fn stop(&mut self) -> impl Sized + use<I, T> {
        self.stopped = true;
        (take(&mut self.queues), take(&mut self.ready), take(&mut self.pieces), take(&mut self.deferred))
    }

    pub fn has_job(&self) -> bool {
        self.choose().is_some()
    }

    fn all_framed(&self) -> bool {
        self.head == self.files || self.error.is_some()
    }

    /// Whether no more records will join those that are ready.
    fn ready_is_closed(&self) -> bool {
        self.all_framed() || self.queues.front().is_some_and(|queue| !queue.items.is_empty())
    }

    fn sweeps(&self) -> bool {
        let ended = self.queues.iter().filter(|queue| queue.end.is_some()).count();
        self.pacing.growth < SWEEP_BELOW
            && self.pacing.row_size <= SWEPT_ROW_SIZE
            && self.files - self.head - ended >= self.pacing.threads
    }

    fn most_pieces(&self) -> usize {
        self.pacing.threads + 2
    }

    /// A piece's fair share of the memory.
    pub fn large(&self) -> usize {
        self.pacing.memory / self.most_pieces()
    }

    fn fits(&self, cost: usize) -> bool {
        self.held.saturating_add(cost) <= self.pacing.memory
    }

    /// Where a piece lies among them, unless the scan has stopped. One with no records comes before its successor.
    fn place(&self, start: u64) -> Option<usize> {
        self.pieces.partition_point(|piece| piece.start <= start).checked_sub(1)
    }

    /// Whether to load the next large block while the other threads work on the last, and not after.
    fn frames_early(&self) -> bool {
        self.queues.front().is_some_and(|queue| {
            (self.pacing.threads > 1 && !queue.busy && queue.feed.is_some() && queue.items.is_empty())
                && queue.last_loaded >= LARGE_BLOCK
                && self.ready_size < queue.last_loaded + queue.last_loaded / 4
                && self.held + queue.last_loaded <= self.pacing.memory
        })
    }

    fn choose(&self) -> Option<Choice> {
        let has_room = self.pieces.len() < self.most_pieces();
        if self.stopped {
            None
        } else if let Some((&start, &(_, cost))) = self.deferred.first_key_value() {
            let place = self.place(start)?;
            (place == 0 || (place < self.most_pieces() && self.fits(cost))).then_some(Choice::Deferred)
        } else if self.frames_early() {
            Some(Choice::Frame { queue: 0 })
        } else if let Some((rows, cost)) = self.next_cut() {
            ((has_room && self.fits(cost)) || self.pieces.is_empty()).then_some(Choice::Cut { rows })
        } else if self.all_framed() {
            None
        } else if self.queues.front().is_none_or(|queue| !queue.busy) {
            (has_room || !self.sweeps()).then_some(Choice::Frame { queue: 0 })
        } else if has_room && self.held < self.pacing.memory / 4 * 3 {
            // The first file is the bottleneck, so work ahead in the files after it.
            let sweeps = self.sweeps();
            let wants_more = |queue: &Queue<I, T>| {
                !queue.busy
                    && queue
                        .feed
                        .as_ref()
                        .is_some_and(|feed| sweeps || feed.is_slow() || queue.items.is_empty())
            };
            // Opening a quick file early only saves a wait, which is not worth a large chunk's memory.
            let is_quick =
                |queue: &&Queue<I, T>| !sweeps && queue.feed.as_ref().is_some_and(|it| !it.is_slow());
            let early: usize =
                self.queues.iter().filter(is_quick).flat_map(|queue| &queue.items).map(Item::held).sum();
            let count = self.queues.len();
            let opens = count < 4 * self.pacing.threads
                && self.head + count < self.files
                && early < self.pacing.memory / 8;
            let unopened = opens.then_some(count);
            self.queues.iter().position(wants_more).or(unopened).map(|queue| Choice::Frame { queue })
        } else {
            None
        }
    }

    /// The memory, or the work if that is more, of a piece.
    fn cost(&self, rows: usize, size: usize) -> usize {
        ((size as f64 * self.pacing.growth.max(1.0)) as usize).max(rows.saturating_mul(self.pacing.row_size))
    }

    /// The most ready records, up to `most` and at least one, within `budget`; and their cost.
    fn fitting(&self, most: usize, budget: usize) -> (usize, usize) {
        let most = most.min(budget / self.pacing.row_size.max(1));
        let room = (budget as f64 / self.pacing.growth.max(1.0)) as usize;
        let (mut rows, mut size) = (0, 0);
        for run in &self.ready {
            let fit = run.fitting(room.saturating_sub(size));
            let count = fit.min(most.saturating_sub(rows)).max(usize::from(rows == 0));
            (rows, size) = (rows + count, size + run.work_of(count));
            if count < run.len() {
                break;
            }
        }
        (rows, self.cost(rows, size))
    }

    /// The next piece, unless more records must be found for it first.
    fn next_cut(&self) -> Option<(usize, usize)> {
        let large = self.large();
        let small = self.pacing.piece_size.min(large);
        let fills = |budget| self.ready_is_closed() || self.cost(self.ready_rows, self.ready_size) >= budget;
        if self.ready_rows == 0 {
            return None;
        }
        let Some(batch) = self.pacing.batch_size else {
            return fills(small)
                .then(|| self.fitting(self.in_whole_runs(self.fitting(usize::MAX, small).0), small));
        };
        let to_boundary = self.rows_to_boundary(batch);
        if self.ready_rows < to_boundary {
            return fills(large).then(|| self.fitting(to_boundary, large));
        }
        let further =
            (self.fitting(usize::MAX, small).0.saturating_sub(to_boundary) / batch).min(MOST_PARTS - 1);
        Some(self.fitting(to_boundary + further * batch, large))
    }

    /// Rounds down to the end of a run, if there is one, since a format may decode a block's records together.
    fn in_whole_runs(&self, rows: usize) -> usize {
        let ends = self.ready.iter().scan(0, |end, run| Some(*end + run.len()).inspect(|it| *end = *it));
        ends.take_while(|&end| end <= rows).last().filter(|&end| 2 * end > rows).unwrap_or(rows)
    }

    fn rows_to_boundary(&self, batch: usize) -> usize {
        batch - (self.position % batch as u64) as usize
    }

    pub fn take_job(&mut self) -> Option<Job<I>> {
        Some(match self.choose()? {
            Choice::Deferred => {
                let (start, (runs, cost)) = self.deferred.pop_first()?;
                self.hand_out(start, vec![runs], cost)?
            }
            Choice::Frame { queue } => {
                if queue == self.queues.len() {
                    self.queues.push_back(Queue {
                        feed: None,
                        busy: false,
                        last_loaded: 0,
                        items: VecDeque::new(),
                        end: None,
                    });
                }
                self.queues[queue].busy = true;
                let (file, feed) = (self.head + queue, self.queues[queue].feed.take());
                if self.sweeps() { Job::Sweep { file, feed } } else { Job::Frame { file, feed } }
            }
            Choice::Cut { rows } => {
                let (start, mut parts, mut left) = (self.position, Vec::new(), rows);
                while left > 0 {
                    let count =
                        self.pacing.batch_size.map_or(left, |batch| self.rows_to_boundary(batch).min(left));
                    parts.push(self.take_rows(count));
                    left -= count;
                }
                let stored: usize = parts.iter().flatten().map(RowRange::work).sum();
                self.ready_size -= stored;
                self.pieces.push_back(Piece::of(start, &parts));
                self.advance();
                self.hand_out(start, parts, self.cost(rows, stored))?
            }
        })
    }

    fn hand_out(&mut self, start: u64, parts: Vec<Vec<I::RowRange>>, cost: usize) -> Option<Job<I>> {
        self.charge(self.place(start)?, cost);
        Some(Job::Piece { start, parts, cost })
    }

    fn charge(&mut self, place: usize, cost: usize) {
        let piece = &mut self.pieces[place];
        self.held = self.held - piece.held + piece.loaded + cost;
        piece.held = piece.loaded + cost;
    }

    fn take_rows(&mut self, count: usize) -> Vec<I::RowRange> {
        self.position += count as u64;
        self.ready_rows -= count;
        split_front(&mut self.ready, count)
    }

    pub fn framed(
        &mut self,
        file: usize,
        feed: Option<I>,
        items: impl IntoIterator<Item = Item<I::RowRange, T>>,
        end: Option<Result<()>>,
    ) {
        let place = file - self.head;
        let Some(queue) = self.queues.get_mut(place) else { return };
        queue.last_loaded = 0;
        for item in items {
            match &item {
                Item::Swept(done) => self.observe(done, false),
                Item::Found(run) => self.queues[place].last_loaded = run.loaded_size(),
            }
            self.held += item.held();
            self.queues[place].items.push_back(item);
        }
        let queue = &mut self.queues[place];
        (queue.feed, queue.busy, queue.end) = (feed, false, end);
        self.advance();
    }

    /// Moves on what the first queues hold, in order.
    fn advance(&mut self) {
        while let Some(queue) = self.queues.front_mut() {
            while let Some(item) =
                queue.items.pop_front_if(|item| matches!(item, Item::Found(_)) || self.ready_rows == 0)
            {
                match item {
                    Item::Found(run) => {
                        self.ready_rows += run.len();
                        self.ready_size += run.work();
                        self.ready.push_back(run);
                    }
                    Item::Swept(done) => {
                        let start = self.position;
                        self.position += done.rows as u64;
                        self.pieces.push_back(Piece::done(start, done));
                    }
                }
            }
            match queue.end.take_if(|_| queue.items.is_empty()) {
                None => break,
                Some(Ok(())) => {
                    self.queues.pop_front();
                    self.head += 1;
                }
                Some(Err(error)) => {
                    self.error = Some(error);
                    self.held -= self
                        .queues
                        .drain(..)
                        .flat_map(|queue| queue.items)
                        .map(|item| item.held())
                        .sum::<usize>();
                }
            }
        }
    }

    pub fn finished(&mut self, start: u64, done: Done<T>) {
        self.observe(&done, start == 0);
        let Some(place) = self.place(start) else { return };
        self.held = self.held - self.pieces[place].held + done.size;
        self.pieces[place] = Piece::done(start, done);
    }

    /// The growth is quick to rise and slow to fall. The first measure replaces the guess.
    fn observe(&mut self, done: &Done<T>, first: bool) {
        let growth = done.size.max(done.decoded) as f64 / done.stored.max(1) as f64;
        self.pacing.growth = if first { growth } else { growth.max(0.8 * self.pacing.growth) };
    }

    pub fn can_deliver(&self) -> bool {
        self.pieces.front().map_or(self.all_framed() && self.ready_rows == 0, |piece| piece.done.is_some())
    }

    /// The oldest piece, or `None` at the end.
    pub fn deliver(&mut self) -> Poll<Option<Done<T>>> {
        if !self.can_deliver() {
            return Poll::Pending;
        }
        let Some(piece) = self.pieces.pop_front() else {
            return Poll::Ready(
                self.error.clone().map(|error| Done { error: Some(error), ..Done::default() }),
            );
        };
        self.held -= piece.held;
        Poll::Ready(piece.done)
    }
}

/// Takes the first `count` records off.
fn split_front<R: RowRange>(runs: &mut VecDeque<R>, mut count: usize) -> Vec<R> {
    let mut front = Vec::new();
    while let Some(run) = runs.pop_front_if(|run| run.len() <= count) {
        count -= run.len();
        front.push(run);
    }
    front.extend(runs.front_mut().filter(|_| count > 0).map(|run| run.split_front(count)));
    front
}
