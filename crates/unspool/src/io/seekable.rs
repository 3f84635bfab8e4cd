//! Bytes that any thread can read at any offset.

use std::any::Any;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::time::SystemTime;

use super::View;
use crate::buffer::Buffer;
use crate::error::{Error, Result};

/// Where such bytes are kept.
pub(crate) trait ReadAt: Any + Send + Sync {
    /// Gives 0 only past the end.
    fn read_some(&self, out: &mut [u8], offset: u64) -> Result<usize>;

    fn will_need(&self, _offset: u64, _len: u64) {}

    fn modified(&self) -> Option<SystemTime> {
        None
    }

    /// [`read_some`](Self::read_some) for the one reader of a store, who will go on in order to `end`.
    fn read_on(&self, out: &mut [u8], offset: u64, _end: u64) -> Result<usize> {
        self.read_some(out, offset)
    }

    fn remote(&self) -> Option<&View> {
        None
    }
}

impl ReadAt for File {
    fn read_some(&self, out: &mut [u8], offset: u64) -> Result<usize> {
        loop {
            match self.read_at(out, offset) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                outcome => return Ok(outcome?),
            }
        }
    }

    #[cfg(target_os = "linux")]
    fn will_need(&self, offset: u64, len: u64) {
        // One call reads no more than the disk's window, which is often this small.
        const WINDOW: u64 = 128 << 10;
        for at in (offset..offset + len).step_by(WINDOW as usize) {
            let size = WINDOW.min(offset + len - at).try_into().ok();
            let _only_advice = rustix::fs::fadvise(self, at, size, rustix::fs::Advice::WillNeed);
        }
    }

    fn modified(&self) -> Option<SystemTime> {
        self.metadata().and_then(|metadata| metadata.modified()).ok()
    }
}

impl ReadAt for Buffer {
    fn read_some(&self, out: &mut [u8], offset: u64) -> Result<usize> {
        Ok(io::Read::read(&mut self.get(offset as usize..).unwrap_or_default(), out)?)
    }
}

#[derive(Clone)]
pub(crate) struct Seekable {
    store: Arc<dyn ReadAt>,
    /// As it was when opened.
    pub size: u64,
    /// Where its reader will probably stop.
    horizon: u64,
}

impl Seekable {
    pub fn new(store: Arc<dyn ReadAt>, size: u64) -> Self {
        Self { store, size, horizon: u64::MAX }
    }

    /// The same, as if it ended at `end`.
    pub fn up_to(&self, end: u64) -> Self {
        Self { size: self.size.min(end), ..self.clone() }
    }

    /// The same, for a reader who will probably stop near `horizon`.
    pub fn with_horizon(self, horizon: u64) -> Self {
        Self { horizon, ..self }
    }

    /// Where its bytes are kept, if that is a `T`.
    pub fn store<T: ReadAt>(&self) -> Option<Arc<T>> {
        (self.store.clone() as Arc<dyn Any + Send + Sync>).downcast().ok()
    }

    /// Is there if a read costs a round trip.
    pub fn remote(&self) -> Option<&View> {
        self.store.remote()
    }

    /// The same for a reader of its own, who may [`read_on`](Self::read_on).
    pub fn for_new_reader(self) -> Self {
        self.remote().map(|view| Self { store: view.for_new_reader().store, ..self }).unwrap_or(self)
    }

    /// Reads bytes that lay within the file when it was opened.
    pub fn read_at(&self, out: &mut [u8], offset: u64) -> Result<()> {
        let mut filled = 0;
        while filled < out.len() {
            filled += some(self.store.read_some(&mut out[filled..], offset + filled as u64)?)?;
        }
        Ok(())
    }

    /// Reads at least one such byte, for a reader who will go on in order.
    pub fn read_on(&self, out: &mut [u8], offset: u64) -> Result<usize> {
        const STEP: u64 = 128 << 10;
        let end = match offset.checked_sub(self.horizon) {
            None => self.horizon,
            Some(past) if past < 4 * STEP => self.horizon + (past / STEP + 1) * STEP,
            Some(_) => self.size,
        };
        some(self.store.read_on(out, offset, end.min(self.size))?)
    }

    /// [`read_at`](Self::read_at) for such a reader.
    pub fn read_all_on(&self, out: &mut [u8], offset: u64) -> Result<()> {
        let mut filled = 0;
        while filled < out.len() {
            filled += self.read_on(&mut out[filled..], offset + filled as u64)?;
        }
        Ok(())
    }

    /// When it was last written, if that is known.
    pub fn modified(&self) -> Option<SystemTime> {
        self.store.modified()
    }

    /// Starts the disk on a range, for reads whose pattern hides that they are sequential.
    pub fn will_need(&self, offset: u64, len: u64) {
        self.store.will_need(offset, len);
    }
}

fn some(count: usize) -> Result<usize> {
    if count > 0 {
        return Ok(count);
    }
    Err(Error::corrupt("the file shrank while it was being read")
        .remedy("Wait until it is written, and read it again"))
}
