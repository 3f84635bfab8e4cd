//! Decompressors that are kept at their position in a file, for reads that continue from there.

use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use crate::io::Input;

/// Enough for each lane of a rank.
const MOST_KEPT: usize = 16;
/// A cursor this near to a block is taken to be of its own lane.
const NEAR: u64 = 32 << 20;
const PAUSE: Duration = Duration::from_micros(500);
const MOST_TRIES: usize = 200;

#[derive(Default)]
pub(super) struct Cursors(Mutex<State>);

#[derive(Default)]
struct State {
    /// Each with its file, the latest first.
    idle: Vec<(usize, Input)>,
    coming: Vec<Coming>,
}

/// Where a read that is under way will leave its cursor.
#[derive(Clone, Copy, PartialEq)]
struct Coming {
    process: u32,
    file: usize,
    offset: u64,
}

/// A read that others may wait for, until this is dropped.
pub(super) struct Promise<'a>(&'a Cursors, Coming);

impl Cursors {
    /// Gives up in the end, since after a `fork` the lock may belong to a thread that does not exist.
    fn lock(&self) -> Option<MutexGuard<'_, State>> {
        (0..MOST_TRIES).find_map(|_| self.0.try_lock().map_err(|_| std::thread::sleep(PAUSE)).ok())
    }

    /// For a read that will [`keep`](Self::keep) its cursor at `offset`.
    pub fn promise(&self, file: usize, offset: u64) -> Option<Promise<'_>> {
        let coming = Coming { process: std::process::id(), file, offset };
        self.lock()?.coming.push(coming);
        Some(Promise(self, coming))
    }

    /// The nearest one before `offset`, for any read.
    pub fn take(&self, file: usize, offset: u64) -> Option<Input> {
        self.lock()?.take(file, offset, u64::MAX)
    }

    /// The same for a block. It waits for the block before, and leaves other lanes their cursors.
    pub fn take_for_block(&self, file: usize, offset: u64) -> Option<Input> {
        let before = Coming { process: std::process::id(), file, offset };
        loop {
            let mut state = self.lock()?;
            if !state.coming.contains(&before) {
                let reach = if state.idle.len() < MOST_KEPT { NEAR } else { u64::MAX };
                return state.take(file, offset, reach);
            }
            drop(state);
            std::thread::sleep(PAUSE);
        }
    }

    pub fn keep(&self, file: usize, cursor: Input) {
        if let Some(mut state) = self.lock() {
            state.idle.insert(0, (file, cursor));
            state.idle.truncate(MOST_KEPT);
        }
    }
}

impl State {
    fn take(&mut self, file: usize, offset: u64, reach: u64) -> Option<Input> {
        let distance = |(nth, (own, cursor)): (usize, &(usize, Input))| {
            Some((offset.checked_sub(cursor.position()).filter(|&it| *own == file && it <= reach)?, nth))
        };
        let (_, nearest) = self.idle.iter().enumerate().filter_map(distance).min()?;
        Some(self.idle.remove(nearest).1)
    }
}

impl Drop for Promise<'_> {
    fn drop(&mut self) {
        // This process has had the lock, so whoever holds it is alive.
        let mut state = self.0.0.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        if let Some(own) = state.coming.iter().position(|it| *it == self.1) {
            state.coming.swap_remove(own);
        }
    }
}
