//! Values as text, for people and as JSON.

mod json;
mod preview;

pub(crate) use json::write_json_object;
pub use preview::{element_text, number_text, preview, reads_as_text, size_text};
