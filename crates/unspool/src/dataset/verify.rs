//! Checking every file.

/// x
pub struct Verdict;
