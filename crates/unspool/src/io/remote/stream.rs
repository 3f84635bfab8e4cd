//! A file from a server that sends no ranges, or no length.

use std::io::{self, Read};
use std::sync::Arc;

use bytes::Bytes;
use tokio::sync::Mutex;

use super::cache::BLOCK;
use super::object::OpenObject;
use super::process::Task;
use super::transfer::Transfer;
use crate::buffer::Buffer;
use crate::error::Result;

const LARGEST_PIECE: u64 = 2 << 20;

pub(super) struct Stream {
    file: OpenObject,
    /// With the bytes that it gave beyond the last piece.
    transfer: Arc<Mutex<(Transfer, Bytes)>>,
    current: Option<Task<Buffer>>,
    position: usize,
    next: Option<Task<Buffer>>,
    /// Where the piece after those starts.
    offset: u64,
}

impl Stream {
    pub fn new(file: OpenObject) -> Self {
        let transfer =
            Arc::new(Mutex::new((file.transfer(0..file.info.size.unwrap_or(u64::MAX)), Bytes::new())));
        Self { file, transfer, current: None, next: None, position: 0, offset: 0 }
    }

    /// The piece before it must have come.
    fn start_piece(&mut self) -> Task<Buffer> {
        let end = self.offset + self.offset.clamp(BLOCK, LARGEST_PIECE);
        let range = self.offset..end.min(self.file.info.size.unwrap_or(end)).max(self.offset);
        let (file, transfer) = (self.file.clone(), self.transfer.clone());
        self.offset = range.end;
        Task::start(async move {
            let (transfer, rest) = &mut *transfer.lock().await;
            let size = (range.end - range.start) as usize;
            let mut bytes = Buffer::with_capacity(size);
            file.read_cached(range.clone(), &mut bytes);
            let (known, start) = (bytes.len(), range.start + bytes.len() as u64);
            let passed = start.saturating_sub(transfer.range.start - rest.len() as u64);
            *rest = rest.slice(rest.len().min(passed as usize)..);
            transfer.range.start = transfer.range.start.max(start.min(transfer.range.end));
            while bytes.len() < size {
                if rest.is_empty() {
                    let Some(more) = transfer.next().await? else { break };
                    *rest = more;
                }
                bytes.extend(&rest.split_to(rest.len().min(size - bytes.len())));
            }
            file.write_cached(start, &bytes[known..]);
            Ok(bytes)
        })
    }

    fn read_some(&mut self, out: &mut [u8]) -> Result<usize> {
        if self.current.as_ref().map_or(Ok(0), |piece| piece.wait().map(|it| it.len()))? == self.position {
            let piece = self.next.take().unwrap_or_else(|| self.start_piece());
            if piece.wait().is_ok() {
                self.next = Some(self.start_piece());
            }
            (self.current, self.position) = (Some(piece), 0);
        }
        let Some(piece) = &self.current else { return Ok(0) };
        let count = (&piece.wait()?[self.position..]).read(out)?;
        self.position += count;
        Ok(count)
    }
}

impl Read for Stream {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.read_some(out).map_err(io::Error::other)
    }
}
