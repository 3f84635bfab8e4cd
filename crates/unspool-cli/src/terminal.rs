//! The width of the terminal, and counts as people read them.

use std::io;

use indicatif::HumanCount;

const DEFAULT_WIDTH: usize = 120;
/// A line may wrap, so that its value still says something.
const LEAST_ROOM: usize = 32;

/// The columns left for a value on a line of which `used` are taken.
pub fn room_after(used: usize) -> usize {
    let width =
        terminal_size::terminal_size_of(io::stdout()).map_or(DEFAULT_WIDTH, |(width, _)| width.0.into());
    width.saturating_sub(used).max(LEAST_ROOM)
}

/// With commas between thousands.
pub fn with_commas(count: u64) -> String {
    HumanCount(count).to_string()
}

/// "1 file", "2,000 files".
pub fn count_of(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", with_commas(count), if count == 1 { "" } else { "s" })
}
