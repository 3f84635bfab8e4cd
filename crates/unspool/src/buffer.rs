//! Aligned memory for blocks and columns, recycled while a scan runs.
//!
//! Faulting in fresh pages costs more than copying into them, and allocators hand large blocks
//! straight back to the system. So large buffers are anonymous mappings that wait in a pool.

use std::alloc::{Layout, handle_alloc_error};
use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard};
use std::{fmt, mem};

use bytemuck::Pod;
use memmap2::MmapMut;

use crate::error::{Error, Result};

const POOLED_FROM: usize = 64 << 10;
const HUGE_PAGE: usize = 2 << 20;
const MOST_IDLE: usize = 256 << 20;
/// Idle bytes that a miss always leaves in the pool.
const SPARED: usize = 8 << 20;
/// Idle bytes between scans, so that the next file, epoch or read by position starts on mapped pages.
const KEPT: usize = 64 << 20;

/// Growable bytes, aligned for every dtype.
///
/// The whole capacity is initialised (zeros, or an earlier user's bytes), so it can be written
/// through plain slices without being cleared first.
#[derive(Default)]
pub struct Buffer {
    store: Allocation,
    len: usize,
}

enum Allocation {
    Heap(Vec<u128>),
    Pages(MmapMut),
}

impl Default for Allocation {
    fn default() -> Self {
        Self::Heap(Vec::new())
    }
}

impl Buffer {
    pub(crate) fn with_capacity(bytes: usize) -> Self {
        Self::try_with_capacity(bytes)
            .unwrap_or_else(|| handle_alloc_error(Layout::array::<u8>(bytes).unwrap_or(Layout::new::<u8>())))
    }

    pub(crate) fn try_with_capacity(bytes: usize) -> Option<Self> {
        let store = if bytes < POOLED_FROM {
            Allocation::Heap(vec![0; bytes.div_ceil(16)])
        } else {
            Allocation::Pages(take_pages(bytes)?)
        };
        Some(Self { store, len: 0 })
    }

    pub(crate) fn copy_of<T: Pod>(values: &[T]) -> Self {
        let mut buffer = Self::with_capacity(size_of_val(values));
        buffer.extend(values);
        buffer
    }

    #[inline]
    fn all(&self) -> &[u8] {
        match &self.store {
            Allocation::Heap(words) => bytemuck::cast_slice(words),
            Allocation::Pages(pages) => pages,
        }
    }

    #[inline]
    fn all_mut(&mut self) -> &mut [u8] {
        match &mut self.store {
            Allocation::Heap(words) => bytemuck::cast_slice_mut(words),
            Allocation::Pages(pages) => pages,
        }
    }

    #[inline]
    pub(crate) fn capacity(&self) -> usize {
        self.all().len()
    }

    #[inline]
    pub(crate) fn reserve(&mut self, more: usize) {
        if self.capacity() - self.len < more {
            self.grow_to((self.len + more).max(2 * self.len).max(64));
        }
    }

    /// For a size that the data chose, so that a lack of memory is an error and not the end of the process.
    #[inline]
    pub(crate) fn try_reserve(&mut self, more: usize) -> Result<&mut Self> {
        if self.capacity() - self.len < more {
            let size = self.len + more;
            let larger = Self::try_with_capacity(size.max(2 * self.len).max(64));
            let mut larger = larger.ok_or_else(|| Error::out_of_memory(format!("{size} bytes")))?;
            larger.extend(self);
            *self = larger;
        }
        Ok(self)
    }

    #[cold]
    pub(crate) fn grow_to(&mut self, capacity: usize) {
        if capacity > self.capacity() {
            let mut larger = Self::with_capacity(capacity);
            larger.extend(self);
            *self = larger;
        }
    }

    /// Room for `count` more values, which [`advance`](Self::advance) then takes in.
    #[inline]
    pub(crate) fn spare<T: Pod>(&mut self, count: usize) -> &mut [T] {
        let (start, size) = (self.len, count * size_of::<T>());
        self.reserve(size);
        bytemuck::cast_slice_mut(&mut self.all_mut()[start..start + size])
    }

    #[inline]
    pub(crate) fn advance<T: Pod>(&mut self, count: usize) {
        self.len += count * size_of::<T>();
    }

    /// Adds `count` values that the caller must write.
    #[inline]
    pub(crate) fn append<T: Pod>(&mut self, count: usize) -> &mut [T] {
        let (start, size) = (self.len, count * size_of::<T>());
        self.reserve(size);
        self.len += size;
        bytemuck::cast_slice_mut(&mut self.all_mut()[start..start + size])
    }

    #[inline]
    pub(crate) fn extend<T: Pod>(&mut self, values: &[T]) {
        self.append::<u8>(size_of_val(values)).copy_from_slice(bytemuck::cast_slice(values));
    }

    #[inline]
    pub(crate) fn push<T: Pod>(&mut self, value: T) {
        self.extend(&[value]);
    }

    pub(crate) fn push_zeros(&mut self, bytes: usize) {
        self.append::<u8>(bytes).fill(0);
    }

    pub(crate) fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }

    pub(crate) fn typed<T: Pod>(&self) -> &[T] {
        bytemuck::cast_slice(self)
    }
}

impl std::ops::Deref for Buffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.all()[..self.len]
    }
}

impl std::ops::DerefMut for Buffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        let len = self.len;
        &mut self.all_mut()[..len]
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl Clone for Buffer {
    fn clone(&self) -> Self {
        Self::copy_of(self)
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Buffer({} bytes)", self.len)
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if let Allocation::Pages(pages) = mem::take(&mut self.store) {
            give_back(pages);
        }
    }
}

struct Pool {
    idle: VecDeque<MmapMut>,
    bytes: usize,
}

impl Pool {
    /// Pages that hold `bytes`, for which `size` would be mapped.
    fn take(&mut self, bytes: usize, size: usize) -> Option<MmapMut> {
        // The newest is the likeliest to be in cache. Larger ones may be missed by others, so they come second.
        let up_to = |most| self.idle.iter().rposition(|pages| (bytes..=most).contains(&pages.len()));
        let pages = self.idle.remove(up_to(size).or_else(|| up_to(size + size / 2))?)?;
        self.bytes -= pages.len();
        Some(pages)
    }

    /// Gives the oldest, to be unmapped outside the lock.
    fn shrink_to(&mut self, bytes: usize) -> Vec<MmapMut> {
        let mut evicted = Vec::new();
        while self.bytes > bytes
            && let Some(pages) = self.idle.pop_front()
        {
            self.bytes -= pages.len();
            evicted.push(pages);
        }
        evicted
    }
}

static POOL: Mutex<Pool> = Mutex::new(Pool { idle: VecDeque::new(), bytes: 0 });
static SCANS: AtomicUsize = AtomicUsize::new(0);
/// Mapped bytes outside the pool, and the most of them since the last scan ended.
static IN_USE: AtomicUsize = AtomicUsize::new(0);
static MOST_IN_USE: AtomicUsize = AtomicUsize::new(0);

/// Never blocks: after a `fork` the lock may belong to a thread that does not exist.
fn pool() -> Option<MutexGuard<'static, Pool>> {
    (0..200).find_map(|_| POOL.try_lock().inspect_err(|_| std::hint::spin_loop()).ok())
}

/// Gives how far the use of memory now lies below its peak.
fn note_use(bytes: usize) -> usize {
    let in_use = IN_USE.fetch_add(bytes, Ordering::Relaxed) + bytes;
    MOST_IN_USE.fetch_max(in_use, Ordering::Relaxed).saturating_sub(in_use)
}

fn take_pages(bytes: usize) -> Option<MmapMut> {
    // Four sizes to a doubling, so that like batches fit each other's buffers.
    let size = bytes.next_multiple_of(bytes.next_power_of_two() / 8);
    let size = if size > HUGE_PAGE * 3 / 4 { size.next_multiple_of(HUGE_PAGE) } else { size };
    let mut pool = pool();
    if let Some(pages) = pool.as_mut().and_then(|pool| pool.take(bytes, size)) {
        note_use(pages.len());
        return Some(pages);
    }
    // Make room, so that the pool adds little to the peak. With no slack, two sizes would evict each other.
    let room = note_use(size) + (MOST_IN_USE.load(Ordering::Relaxed) / 8).min(4 * size).max(SPARED);
    let evicted = pool.map(|mut pool| pool.shrink_to(room));
    drop(evicted);
    let Ok(pages) = MmapMut::map_anon(size) else {
        IN_USE.fetch_sub(size, Ordering::Relaxed);
        return None;
    };
    #[cfg(target_os = "linux")]
    if size >= HUGE_PAGE {
        // A huge page takes all its memory at the first touch, so one that would stay half empty is avoided.
        let filled = ((bytes + HUGE_PAGE / 4) / HUGE_PAGE * HUGE_PAGE).min(size);
        let _only_advice = pages.advise_range(memmap2::Advice::HugePage, 0, filled);
        if filled < size {
            let _only_advice = pages.advise_range(memmap2::Advice::NoHugePage, filled, size - filled);
        }
    } else {
        // One call costs much less than a page fault for each page.
        let _only_advice = pages.advise_range(memmap2::Advice::PopulateWrite, 0, bytes);
    }
    Some(pages)
}

fn give_back(pages: MmapMut) {
    IN_USE.fetch_sub(pages.len(), Ordering::Relaxed);
    let most = if SCANS.load(Ordering::Relaxed) > 0 { MOST_IDLE } else { KEPT };
    if let Some(mut pool) = pool()
        && pool.bytes + pages.len() <= most
    {
        pool.bytes += pages.len();
        pool.idle.push_back(pages);
    }
}

/// Buffers are recycled while one of these lives. The last to go shrinks the pool.
pub(crate) struct Recycling(());

impl Recycling {
    pub fn start() -> Self {
        SCANS.fetch_add(1, Ordering::Relaxed);
        Self(())
    }
}

impl Drop for Recycling {
    fn drop(&mut self) {
        if SCANS.fetch_sub(1, Ordering::Relaxed) == 1 {
            MOST_IN_USE.fetch_min(KEPT, Ordering::Relaxed);
            let _unmapped_outside_the_lock = pool().map(|mut pool| pool.shrink_to(KEPT));
        }
    }
}
