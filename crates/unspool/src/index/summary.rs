//! The last part of an index, which says what it is of and where the other parts lie.

use serde::{Deserialize, Serialize};

use super::Stamp;

/// As JSON, in this order.
#[derive(Serialize, Deserialize)]
pub(super) struct Summary {
    pub file: Stamp,
    pub format: String,
    pub compression: String,
    pub records: u64,
    pub extent: u64,
    pub fingerprint: u64,
    pub ranges: bool,
    /// Only for archives. Release 0.1 did not write it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub zeros_checked: bool,
    /// Only for zstd, xz and bzip2. Release 0.1 did not write it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub frames: Option<Frames>,
    #[serde(flatten)]
    pub parts: Parts,
}

/// The cuts of a file that can be entered only where a frame starts.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Frames {
    /// Where that part starts and ends.
    pub cuts: [u64; 2],
    /// The most bytes between two, after decompression.
    pub largest: u64,
}

/// Where each starts and ends.
#[derive(Serialize, Deserialize)]
pub(super) struct Parts {
    pub pages: [u64; 2],
    pub checkpoints: [u64; 2],
    pub cuts: [u64; 2],
    pub sums: [u64; 2],
    pub survey: [u64; 2],
}
