//! From the stored columns that a format parses to finished ones: filter, decode, shape, fill in.

mod along;
mod annotations;
mod deferred;
mod filter;
mod finish;
mod late;
mod origins;
mod plan;
mod views;

pub use deferred::Deferred;
pub use filter::{Comparison, Filter, ItemTest, Operator, Scalar, Values};
pub(crate) use filter::{Condition, check_key};
pub(crate) use late::LateDecoder;
pub(crate) use origins::storage;
pub(crate) use plan::{Attempt, Plan, Query};
pub(crate) use views::{ColumnView, Following, Placements, follows_itself};
