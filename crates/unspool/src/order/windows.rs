//! The loaded windows of a block shuffle, shared by the threads of one rank.

use std::collections::btree_map::{BTreeMap, Entry};
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, Once, OnceLock};

use super::{BlockSampler, DoneRows, Sampler, Window};
use crate::access::{AnySource, BatchReader, Found, LoadedBlock, Lookup, Order, Read};
use crate::buffer::Buffer;
use crate::error::Result;
use crate::panics::lock;
use crate::scan::SkipLog;

pub(crate) struct LoadedWindows {
    sampler: Arc<BlockSampler>,
    source: AnySource,
    threads: u64,
    /// Whether a lane's next window is downloaded while this one is used.
    looks_ahead: bool,
    state: Mutex<State>,
    progress: Condvar,
}

#[derive(Default)]
struct State {
    /// By their number.
    held: BTreeMap<usize, Arc<Loaded>>,
    done: DoneRows,
    /// Whether some row failed, so that it must not be waited for.
    is_abandoned: bool,
}

struct Loaded {
    window: Window,
    blocks: Vec<OnceLock<LoadedBlock>>,
    /// Comes before any load, or a remote block would be fetched twice.
    prefetched: Once,
    /// The next block for a thread to load.
    unclaimed: AtomicUsize,
}

impl LoadedWindows {
    /// To be read as an [`Order`].
    pub fn new(sampler: Arc<BlockSampler>, source: AnySource) -> Self {
        Self {
            sampler,
            source,
            threads: 1,
            looks_ahead: false,
            state: Mutex::default(),
            progress: Condvar::new(),
        }
    }

    /// To be read by the rows of one rank.
    pub fn of_rank(sampler: Arc<BlockSampler>, reader: &BatchReader, world_size: u64) -> Self {
        // With several lanes on a rank, it would take the room that the others need for their windows.
        let looks_ahead = reader.source.costs().is_remote && world_size.is_multiple_of(sampler.lanes());
        Self {
            threads: reader.pacing.threads as u64,
            looks_ahead,
            ..Self::new(sampler, reader.source.clone())
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    /// Stops before a row whose window should wait until the rows before it are done.
    pub fn read_rows(
        &self,
        rows: Range<u64>,
        position: impl Fn(u64) -> u64,
        salt: u64,
        read: Read<'_>,
    ) -> Result<Found> {
        let (mut slots, mut windows, mut places) = (BTreeMap::new(), Vec::new(), Vec::new());
        // Waiting leaves the threads idle for about a batch each, which must be little beside a window.
        let idle = 2 * (rows.end - rows.start) * self.threads;
        for row in rows {
            let position = position(row);
            let number = self.sampler.window_of(position);
            let entry = slots.entry(number);
            if let Entry::Vacant(_) = entry {
                let window = self.sampler.window(number);
                let may_wait = window.is_shuffled() && !window.is_first && idle <= window.len();
                // A lane's last window goes before its next one comes, which halves the memory.
                let waits = |state: &mut State| {
                    (may_wait && !state.is_abandoned && state.done.before < row)
                        && state.held.contains_key(&(number - 1))
                        && !state.held.contains_key(&number)
                };
                if places.is_empty() {
                    drop(self.progress.wait_while(self.lock(), waits));
                } else if waits(&mut self.lock()) {
                    break;
                }
                windows.push((self.load(window), Vec::new()));
            }
            let slot = *entry.or_insert(windows.len() - 1);
            windows[slot].1.push(position);
            places.push(slot);
        }
        let mut lookups: Vec<_> = (windows.iter_mut())
            .map(|(loaded, positions)| {
                let loaded: &Loaded = loaded;
                let located = self.sampler.locate_each(&loaded.window, std::mem::take(positions));
                located.map(move |(block, position)| Lookup {
                    position,
                    block: Some(self.block(loaded, block)),
                    salt,
                })
            })
            .collect();
        let mut ordered = Vec::with_capacity(places.len());
        ordered.extend(places.into_iter().filter_map(|slot| lookups[slot].next()));
        read(&ordered)
    }

    /// Takes records from the windows that are held, and loads no other.
    pub fn read_held(&self, positions: &[u64], read: Read<'_>) -> Result<Found> {
        let held = self.lock().held.clone();
        let lookup = |&position: &u64| match held.get(&self.sampler.window_of(position)) {
            Some(loaded) => self.lookup(loaded, position, 0),
            None => Lookup::new(self.sampler.at(position), 0),
        };
        read(&positions.iter().map(lookup).collect::<Vec<_>>())
    }

    fn lookup<'a>(&self, loaded: &'a Loaded, position: u64, salt: u64) -> Lookup<'a> {
        let (block, position) = self.sampler.locate(&loaded.window, position);
        Lookup { position, block: Some(self.block(loaded, block)), salt }
    }

    fn block<'a>(&self, loaded: &'a Loaded, nth: usize) -> &'a LoadedBlock {
        let load = || self.source.load(self.sampler.blocks(loaded.window.number)[nth].positions.clone());
        loaded.blocks[nth].get_or_init(load)
    }

    /// Every thread that comes for a window helps to load it.
    fn load(&self, window: Window) -> Arc<Loaded> {
        let (number, ahead) = (window.number, usize::from(self.looks_ahead && !window.is_last));
        let new = || {
            self.progress.notify_all();
            let blocks = self.sampler.blocks(number).iter().map(|_| OnceLock::new()).collect();
            Arc::new(Loaded { window, blocks, prefetched: Once::new(), unclaimed: AtomicUsize::new(0) })
        };
        let loaded = self.lock().held.entry(number).or_insert_with(new).clone();
        loaded.prefetched.call_once(|| {
            let blocks = (number..=number + ahead).flat_map(|number| self.sampler.blocks(number));
            blocks.for_each(|block| self.source.prefetch(block.positions.clone()));
        });
        while let nth = loaded.unclaimed.fetch_add(1, Ordering::Relaxed)
            && nth < loaded.blocks.len()
        {
            self.block(&loaded, nth);
        }
        loaded
    }

    /// Notes that these rows are done, and drops the windows before the first position that a row still needs.
    pub fn release_rows(&self, rows: Range<u64>, first_needed: impl Fn(u64) -> u64) {
        let state = &mut *self.lock();
        let needed = first_needed(state.done.add(rows));
        state.held.retain(|_, loaded| loaded.window.last_position >= needed);
        self.progress.notify_all();
    }

    pub fn retain(&self, is_needed: impl Fn(&Window) -> bool) {
        self.lock().held.retain(|_, loaded| is_needed(&loaded.window));
    }

    pub fn abandon(&self) {
        self.lock().is_abandoned = true;
        self.progress.notify_all();
    }
}

impl Order for LoadedWindows {
    fn read(
        &self,
        lookups: &[Lookup<'_>],
        skip_log: Option<&SkipLog>,
        scratch: &mut Buffer,
    ) -> Result<Found> {
        let numbers: Vec<usize> = lookups.iter().map(|it| self.sampler.window_of(it.position)).collect();
        let mut windows = BTreeMap::new();
        for &number in &numbers {
            windows.entry(number).or_insert_with(|| self.load(self.sampler.window(number)));
        }
        let lookup =
            |(it, number): (&Lookup<'_>, &usize)| self.lookup(&windows[number], it.position, it.salt);
        self.source.read(&lookups.iter().zip(&numbers).map(lookup).collect::<Vec<_>>(), skip_log, scratch)
    }

    fn release(&self, before: u64) {
        self.retain(|window| window.last_position >= before);
    }
}
