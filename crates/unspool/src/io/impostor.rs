//! Files that lie where data should, told by their first bytes.

use super::sink::UNFINISHED;
use crate::text::is_text;

pub(crate) const TEXT: &str = "text";
const LFS_POINTER: &str = "a Git LFS pointer";
const HTML_PAGE: &str = "an HTML page";

/// Whether a file only stands in the place of data, in whatever format that is.
pub(crate) fn is_placeholder(head: &[u8]) -> bool {
    head.starts_with(UNFINISHED) || is_failed_download(head)
}

pub(crate) fn is_failed_download(head: &[u8]) -> bool {
    impostor(head).is_some_and(|(what, _)| matches!(what, LFS_POINTER | HTML_PAGE))
}

/// What people have under a data file's name instead, and what to do about it.
pub(crate) fn impostor(head: &[u8]) -> Option<(&'static str, &'static str)> {
    const FAILED_DOWNLOAD: &str =
        "A download probably saved an error page: check its address and your access";
    let text =
        head.strip_prefix("\u{feff}".as_bytes()).unwrap_or(head).trim_ascii_start().to_ascii_lowercase();
    Some(match head {
        _ if text.starts_with(b"version https://git-lfs") => {
            (LFS_POINTER, "Fetch the data with `git lfs pull`")
        }
        [b'P', b'K', 3, 4, ..] => ("a zip archive", "Unzip it first"),
        _ if head.starts_with(UNFINISHED) => {
            ("what a write left when it was stopped", "Write the dataset again")
        }
        _ if text.starts_with(b"<!doctype html") || text.starts_with(b"<html") => {
            (HTML_PAGE, FAILED_DOWNLOAD)
        }
        [0xff, 0xfe, _, 0, ..] | [0xfe, 0xff, 0, ..] => ("UTF-16 text", "Save it as UTF-8"),
        _ if !is_text(head) => return None,
        _ if text.starts_with(b"<") => ("an HTML or XML page", FAILED_DOWNLOAD),
        _ => (TEXT, "Check that it is the right file"),
    })
}
