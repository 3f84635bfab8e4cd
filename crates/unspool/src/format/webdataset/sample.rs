//! The samples of a block, as the framer hands them to the surveyor and the parser.

use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

use super::members::Member;
use crate::error::Error;
use crate::record::{RecordDetails, RecordLayout, Run};

#[derive(Default)]
pub(super) struct Sample {
    pub key: String,
    pub members: SmallVec<[Member; 2]>,
    /// What is wrong with this sample alone.
    pub error: Option<Error>,
    /// A field that clears it of the error, since the lost member had that name.
    pub cleared_by: Option<Arc<str>>,
    pub start: u64,
    pub size: u64,
    /// Whether a member is a hard link, whose header can lie anywhere.
    pub has_hard_link: bool,
}

impl Sample {
    pub fn of_run(run: &Run) -> &[Self] {
        let Some(BlockSamples { samples, .. }) = run.block.details() else {
            unreachable!("a dataset has one format")
        };
        &samples[run.rows.clone()]
    }

    pub fn member(&self, field: &str) -> Option<&Member> {
        self.members.iter().find(|member| *member.field == *field)
    }
}

pub(super) struct BlockSamples {
    samples: Vec<Sample>,
    share_read: f64,
}

impl BlockSamples {
    pub fn layout(samples: Vec<Sample>, share_read: f64) -> RecordLayout {
        RecordLayout::Detailed(Arc::new(Self { samples, share_read }))
    }
}

impl RecordDetails for BlockSamples {
    fn key(&self, row: usize) -> Option<&str> {
        Some(&self.samples.get(row)?.key)
    }

    fn first_error(&self, rows: Range<usize>) -> Option<(usize, Error)> {
        self.samples
            .get(rows)?
            .iter()
            .enumerate()
            .find_map(|(row, sample)| Some((row, sample.error.clone()?)))
    }

    fn share_read(&self) -> Option<f64> {
        Some(self.share_read)
    }
}
