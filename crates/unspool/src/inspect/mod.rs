//! The summary of a dataset, and checking its files.

mod summary;
mod verify;

pub use summary::Summary;
pub use verify::Verification;
