//! A remote file at any offset, with ranges fetched ahead of its reader.
//!
//! What was not fetched ahead is fetched when it is read, so every hint here may be refused.

use std::collections::BTreeMap;
use std::io::Read;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use super::object::{ObjectInfo, OpenObject};
use super::process::{PerProcess, Task};
use crate::buffer::Buffer;
use crate::error::Result;
use crate::io::seekable::ReadAt;
use crate::io::{HEAD, Reading, Seekable};
use crate::panics::lock;

/// The most bytes in one request.
const CHUNK: u64 = 4 << 20;
/// What a reader may have ahead even when memory is spent.
const LEAST_WINDOW: u64 = 512 << 10;
const MOST_WINDOW: u64 = 128 << 20;
/// A scan opens files long before their turn and reads less than this of them.
const WAITING: u64 = 3 << 20;
/// A reader may step back this far for free.
const SLACK: u64 = 64 << 10;
/// Requests that one read makes at once.
const AT_ONCE: usize = 8;
/// After this, advice is taken to be from a reader who has gone.
const STALE: Duration = Duration::from_secs(120);

/// One reader's access to a remote file.
pub(crate) struct View {
    file: OpenObject,
    reading: Reading,
    /// The readers that share one reader's memory.
    among: u64,
    /// Whether what it fetches is kept on disk for later readers.
    spills: bool,
    held: PerProcess<Mutex<Held>>,
}

#[derive(Default)]
struct Held {
    /// By their ends. They do not overlap.
    chunks: BTreeMap<u64, Arc<Chunk>>,
    /// Where reading in order began.
    first: Option<u64>,
}

struct Chunk {
    range: Range<u64>,
    /// Where `bytes` start.
    start: u64,
    bytes: Task<Buffer>,
    /// The count that it is part of.
    ahead: Arc<AtomicU64>,
}

/// A chunk that any view of its file may read, and that goes once it has been read.
pub(super) struct Advice {
    file: Arc<ObjectInfo>,
    chunk: Arc<Chunk>,
    unread: u64,
    given: Instant,
}

impl Chunk {
    fn read(&self, out: &mut [u8], offset: u64) -> Result<usize> {
        Ok((&self.bytes.wait()?[(offset - self.start) as usize..]).read(out)?)
    }
}

impl Drop for Chunk {
    fn drop(&mut self) {
        self.ahead.fetch_sub(self.range.end - self.range.start, Ordering::Relaxed);
    }
}

impl Held {
    /// The first chunk that ends after `offset`.
    fn next(&self, offset: u64) -> Option<&Arc<Chunk>> {
        self.chunks.range(offset + 1..).next().map(|(_, chunk)| chunk)
    }

    /// The first part of `range` that no chunk has.
    fn gap(&self, mut range: Range<u64>) -> Option<Range<u64>> {
        for (_, chunk) in self.chunks.range(range.start + 1..) {
            if chunk.range.start > range.start || range.is_empty() {
                range.end = range.end.min(chunk.range.start);
                break;
            }
            range.start = chunk.range.end;
        }
        Some(range).filter(|range| !range.is_empty())
    }

    fn release(&mut self, end: u64) {
        while self.chunks.first_key_value().is_some_and(|(&first, _)| first <= end) {
            self.chunks.pop_first();
        }
    }
}

impl View {
    pub(super) fn open(file: OpenObject, reading: Reading) -> Seekable {
        Self { file, reading, among: 1, spills: false, held: PerProcess::default() }.into_seekable()
    }

    fn into_seekable(self) -> Seekable {
        let size = self.size();
        Seekable::new(Arc::new(self), size)
    }

    fn size(&self) -> u64 {
        self.file.info.size.unwrap_or(0)
    }

    fn held(&self) -> MutexGuard<'_, Held> {
        lock(self.held.get(Mutex::default))
    }

    /// The same file for another reader, with nothing fetched.
    pub fn for_new_reader(&self) -> Seekable {
        self.empty().into_seekable()
    }

    /// Its ETag, or what stands for one.
    pub fn version(&self) -> &str {
        &self.file.info.version
    }

    /// Whether both go by the same answer to a first request, and so read the same version.
    pub fn is_of_same_file(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.file.info, &other.file.info)
    }

    /// [`for_new_reader`](Self::for_new_reader), for one of several readers that go on together.
    pub fn one_of(&self, among: usize) -> Seekable {
        Self { among: among.max(1) as u64, ..self.empty() }.into_seekable()
    }

    /// [`for_new_reader`](Self::for_new_reader), for bytes of which other readers will need many again.
    pub fn spilling(&self) -> Seekable {
        Self { spills: true, ..self.empty() }.into_seekable()
    }

    fn empty(&self) -> Self {
        Self { file: self.file.clone(), held: PerProcess::default(), ..*self }
    }

    /// Gives what was fetched of the bytes before `end` to another reader.
    pub fn hand_over(&self, end: u64) -> Seekable {
        let other = self.empty();
        let mut held = self.held();
        let before = held.chunks.iter().take_while(|(_, chunk)| chunk.range.start < end);
        other.held().chunks = before.map(|(&end, chunk)| (end, chunk.clone())).collect();
        held.release(end);
        other.into_seekable()
    }

    /// Forgets what was fetched of the bytes before `end`.
    pub fn release(&self, end: u64) {
        self.held().release(end);
    }

    pub fn has(&self, range: Range<u64>) -> bool {
        range.end <= self.file.info.head.len() as u64 || self.held().gap(range).is_none()
    }

    /// Starts on a range, as far as memory allows, and keeps it until it is released.
    pub fn hold(&self, range: Range<u64>) {
        let (mut held, mut range) = (self.held(), range.start..range.end.min(self.size()));
        while let Some(gap) = held.gap(range.clone()) {
            range.start = gap.end.min(gap.start + CHUNK);
            if range.start - gap.start > self.room() {
                break;
            }
            held.chunks.insert(range.start, self.start(gap.start..range.start));
        }
    }

    /// For a reader that has come to `offset`, and will go on in order to `end`.
    pub fn read_ahead(&self, offset: u64, end: u64) {
        let (mut held, end) = (self.held(), end.min(self.size()));
        let done = offset.saturating_sub(*held.first.get_or_insert(offset));
        let most = (self.file.object.client.0.memory * 2 / 5).min(MOST_WINDOW) / self.among;
        let window = match self.reading {
            Reading::Sample => done.min(CHUNK),
            // A reader that names its end will get there.
            Reading::Whole if end < self.size() || done >= WAITING => most,
            Reading::Whole => (4 * done).clamp(2 * LEAST_WINDOW, CHUNK),
        };
        let window = window.min(most).max(LEAST_WINDOW);
        let step = (window / 2).min(CHUNK);
        while let Some(gap) = held.gap(offset..end) {
            let range = gap.start..gap.end.min(gap.start + step);
            let range = match range.end - range.start {
                size if range.end - offset <= window && size <= self.room() => range,
                _ if range.start - offset < LEAST_WINDOW / 2 => {
                    range.start..range.end.min(range.start + LEAST_WINDOW / 2)
                }
                _ => break,
            };
            held.chunks.insert(range.end, self.start(range));
        }
    }

    fn advised(&self) -> MutexGuard<'_, Vec<Advice>> {
        lock(&self.file.object.client.state().advised)
    }

    /// The advised chunk that has the start of `range`.
    fn take_advice(&self, range: Range<u64>) -> Option<Arc<Chunk>> {
        let mut advised = self.advised();
        let fits =
            |it: &Advice| Arc::ptr_eq(&it.file, &self.file.info) && it.chunk.range.contains(&range.start);
        let at = advised.iter().position(fits)?;
        let Advice { chunk, unread, .. } = &mut advised[at];
        *unread = unread.saturating_sub(range.end.min(chunk.range.end) - range.start);
        Some(if *unread == 0 { advised.remove(at).chunk } else { chunk.clone() })
    }

    fn room(&self) -> u64 {
        let client = &self.file.object.client;
        client.0.memory.saturating_sub(client.state().ahead.load(Ordering::Relaxed))
    }

    fn start(&self, range: Range<u64>) -> Arc<Chunk> {
        let (wider, ahead) =
            (self.file.widened(range.clone()), self.file.object.client.state().ahead.clone());
        ahead.fetch_add(range.end - range.start, Ordering::Relaxed);
        let (start, file) = (wider.start, self.file.clone());
        let bytes =
            if self.spills { Task::start(file.fetch_once(wider)) } else { Task::start(file.fetch(wider)) };
        Arc::new(Chunk { range, start, bytes, ahead })
    }
}

impl ReadAt for View {
    fn read_some(&self, out: &mut [u8], offset: u64) -> Result<usize> {
        let mut end = self.size().min(offset.saturating_add(out.len() as u64));
        if let Some(head) = self.file.info.head.get(offset as usize..end as usize) {
            return Ok((&head[..]).read(out)?);
        }
        let next = self.held().next(offset).cloned();
        match next {
            Some(chunk) if chunk.range.start <= offset => return chunk.read(out, offset),
            Some(chunk) => end = end.min(chunk.range.start),
            None => {}
        }
        if let Some(chunk) = self.take_advice(offset..end) {
            let count = (end.min(chunk.range.end) - offset) as usize;
            return chunk.read(&mut out[..count], offset);
        }
        let starts = (offset..end).step_by(CHUNK as usize).take(AT_ONCE);
        let chunks: Vec<_> = starts.map(|start| self.start(start..end.min(start + CHUNK))).collect();
        chunks.into_iter().try_fold(0, |filled, chunk| {
            let part = &mut out[filled..(chunk.range.end - offset) as usize];
            Ok(filled + chunk.read(part, chunk.range.start)?)
        })
    }

    fn will_need(&self, offset: u64, len: u64) {
        let (mut advised, end) = (self.advised(), self.size().min(offset.saturating_add(len)));
        advised.retain(|advice| advice.given.elapsed() < STALE);
        for range in (offset..end).step_by(CHUNK as usize).map(|start| start..end.min(start + CHUNK)) {
            let (file, unread) = (self.file.info.clone(), range.end - range.start);
            let is_known = advised.iter().any(|it| Arc::ptr_eq(&it.file, &file) && it.chunk.range == range);
            if !is_known && unread <= self.room() {
                advised.push(Advice { file, chunk: self.start(range), unread, given: Instant::now() });
            }
        }
    }

    fn read_on(&self, out: &mut [u8], offset: u64, end: u64) -> Result<usize> {
        if offset + out.len() as u64 > HEAD as u64 {
            self.release(offset.saturating_sub(SLACK));
            self.read_ahead(offset, end);
        }
        self.read_some(out, offset)
    }

    fn remote(&self) -> Option<&View> {
        Some(self)
    }
}
