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
    #[serde(flatten)]
    pub parts: Parts,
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
