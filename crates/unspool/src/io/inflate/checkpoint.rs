//! Resuming a stream in the middle. Between two blocks, all its state is a position and a window.
//!
//! The stream's own checksum covers only a whole member, so the stored bytes get sums of their own.

use std::sync::{Arc, Mutex};

use crc_fast::CrcAlgorithm::Crc32Iscsi;

use super::{Checksum, Inflater, State, WINDOW};
use crate::error::Result;
use crate::io::{Compression, Input, Seekable};
use crate::panics::lock;

/// Output between checkpoints. Both numbers are part of the index format.
const SPACING: u64 = 2 << 20;
/// Stored bytes for each sum.
pub(super) const SUMMED: usize = 32 << 10;

#[derive(Clone, Default)]
pub(crate) struct Checkpoint {
    /// In the output.
    pub offset: u64,
    /// In the file.
    pub bit: u64,
    /// The output before it, as far as a match can reach back.
    pub window: Vec<u8>,
}

/// The checkpoints and the sums of stored bytes that a decompressor has recorded so far.
#[derive(Clone, Default)]
pub(crate) struct CheckpointLog(Arc<Mutex<(Vec<Checkpoint>, Vec<u32>)>>);

impl CheckpointLog {
    fn with<T>(&self, action: impl FnOnce(&mut (Vec<Checkpoint>, Vec<u32>)) -> T) -> T {
        action(&mut lock(&self.0))
    }

    pub(in crate::io) fn note(&self, checkpoint: Checkpoint) {
        self.with(|(all, _)| all.push(checkpoint));
    }

    /// The checkpoints and sums since the last call.
    pub fn take(&self) -> (Vec<Checkpoint>, Vec<u32>) {
        self.with(std::mem::take)
    }
}

pub(super) enum Sums {
    None,
    /// With the offset at which the next checkpoint is due.
    Noted(CheckpointLog, u64),
    Checked(Arc<[u32]>),
}

impl Sums {
    /// Whether the chunk that starts at `offset` is as it was.
    pub fn admit(&self, chunk: &[u8], offset: u64) -> bool {
        let sum = || crc_fast::checksum(Crc32Iscsi, chunk) as u32;
        match self {
            _ if chunk.is_empty() => {}
            Self::None => {}
            Self::Noted(log, _) => log.with(|(_, sums)| sums.push(sum())),
            Self::Checked(sums) => return sums.get((offset / SUMMED as u64) as usize) == Some(&sum()),
        }
        true
    }
}

impl Inflater {
    pub fn recording(file: Seekable, compression: Compression, log: CheckpointLog) -> Self {
        Self::with_sums(Input::starting_at(file, 0), compression, Sums::Noted(log, SPACING))
    }

    pub fn resuming(
        file: Seekable,
        compression: Compression,
        checkpoint: Option<&Checkpoint>,
        sums: Arc<[u32]>,
    ) -> Result<Self> {
        let bit = checkpoint.map_or(0, |it| it.bit);
        let within = (bit / 8) as usize % SUMMED;
        let input = Input::starting_at(file, bit / 8 - within as u64);
        let mut inflater = Self::with_sums(input, compression, Sums::Checked(sums));
        if let Some(checkpoint) = checkpoint {
            inflater.bits.position = within.min(inflater.bits.chunk.len());
            inflater.bits.take((bit % 8) as u32).map_err(|error| inflater.describe(error))?;
            inflater.window.extend(&checkpoint.window[checkpoint.window.len().saturating_sub(WINDOW)..]);
            (inflater.state, inflater.checksum) = (State::BetweenBlocks, Checksum::Unknown);
        }
        Ok(inflater)
    }

    /// Before a block, which follows `out`.
    pub(super) fn note_checkpoint(&mut self, out: &[u8]) {
        let (bits, offset) = (&mut self.bits, self.produced + out.len() as u64);
        if let Sums::Noted(log, due) = &mut bits.sums
            && offset >= *due
        {
            let recent = &out[out.len().saturating_sub(WINDOW)..];
            let earlier = &self.window[(self.window.len() + recent.len()).saturating_sub(WINDOW)..];
            let bit = (bits.before + bits.position as u64) * 8 - u64::from(bits.count);
            log.note(Checkpoint { offset, bit, window: [earlier, recent].concat() });
            *due = offset + SPACING;
        }
    }
}
