//! Bytes of a seekable file from some offset on, so that small members share a system call or a request.

use super::BLOCK;
use crate::error::Result;
use crate::io::Seekable;

const REMOTE_SIZE: u64 = 16 << 10;

#[derive(Default)]
pub(super) struct ReadAhead {
    start: u64,
    bytes: Vec<u8>,
    /// Of the next read.
    size: u64,
}

impl ReadAhead {
    /// Reads more at a time for as long as members are small, and only headers after a large one.
    pub fn follow(&mut self, member_size: u64) {
        self.size = match member_size < 4 << 10 {
            true => (self.size + BLOCK as u64).clamp(16 << 10, 64 << 10),
            false => 3 * BLOCK as u64,
        };
    }

    pub fn fill(&mut self, file: &Seekable, offset: u64, out: &mut [u8]) -> Result<usize> {
        let left = file.size - offset;
        let count = left.min(out.len() as u64);
        let out = &mut out[..count as usize];
        if let Some(view) = file.remote() {
            // The headers of small members, or the end marks, come with one request.
            if !view.has(offset..offset + count) {
                view.hold(offset..offset + count + REMOTE_SIZE);
            }
            return file.read_at(out, offset).map(|()| out.len());
        }
        if offset + count > self.start + self.bytes.len() as u64 {
            self.start = offset;
            self.bytes.resize(count.max(self.size).min(left) as usize, 0);
            file.read_at(&mut self.bytes, offset)?;
        }
        out.copy_from_slice(&self.bytes[(offset - self.start) as usize..][..out.len()]);
        Ok(out.len())
    }
}
