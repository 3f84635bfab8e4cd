//! Text for people, made from text that came from the data.

use std::borrow::Cow;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;
use unicode_width::UnicodeWidthStr;

/// Whether a file that starts with these bytes is plain text.
pub(crate) fn is_text(head: &[u8]) -> bool {
    let is_utf8 = str::from_utf8(head).map_or_else(|error| error.error_len().is_none(), |_| true);
    is_utf8
        && head.len() >= 8
        && head.iter().all(|byte| !byte.is_ascii_control() || byte.is_ascii_whitespace())
}

/// Escapes what a terminal would act on: control characters and marks that reorder a line.
pub fn printable(text: &str) -> Cow<'_, str> {
    let acts = |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(acts) {
        return Cow::Borrowed(text);
    }
    let mut out = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        if acts(c) {
            out.extend(c.escape_default());
        } else {
            out.push(c);
        }
    }
    Cow::Owned(out)
}

/// The scheme of a URL, and what follows `://`.
pub(crate) fn split_url(text: &str) -> Option<(&str, &str)> {
    let is_scheme = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric());
    text.split_once("://").filter(|(scheme, _)| is_scheme(scheme))
}

/// The path that a `file://` URL names. Any other name is left as it is.
pub fn without_file_scheme(name: &Path) -> Cow<'_, Path> {
    let url = name.to_str().and_then(split_url).filter(|(scheme, _)| scheme.eq_ignore_ascii_case("file"));
    let path = url.map(|(_, rest)| rest.strip_prefix("localhost").unwrap_or(rest));
    let Some(path) = path.filter(|path| path.starts_with('/')) else { return Cow::Borrowed(name) };
    // `%05d` numbers shards, and is not meant as a control character.
    let parts: Vec<Vec<u8>> = path.split("%0").map(|part| percent_decode_str(part).collect()).collect();
    Cow::Owned(OsString::from_vec(parts.join(&b"%0"[..])).into())
}

/// What lies before and after the first `::` that a URL follows. One within an IPv6 address does not count.
pub(crate) fn split_before_url(text: &str) -> Option<(&str, &str)> {
    let mut splits = text.match_indices("::").map(|(at, _)| (&text[..at], &text[at + 2..]));
    splits.find(|(_, later)| split_url(later).is_some())
}

/// Whether it is an `http://` or `https://` URL, in which `?` starts a query.
pub(crate) fn is_web_url(text: &str) -> bool {
    split_url(text).is_some_and(|(scheme, _)| scheme.to_lowercase().starts_with("http"))
}

/// A name without the users, passwords and queries of its URLs, which may be secret. A path is left as it is.
pub fn public_name(name: &Path) -> PathBuf {
    let Some(mut rest) = name.to_str().filter(|text| text.contains("://")) else { return name.to_owned() };
    let mut public = String::new();
    while let Some((first, later)) = split_before_url(rest) {
        public = public + &public_url(first) + "::";
        rest = later;
    }
    (public + &public_url(rest)).into()
}

fn public_url(url: &str) -> String {
    let Some((scheme, mut rest)) = split_url(url) else { return url.to_owned() };
    // A password that was not escaped may hold a delimiter, and then the host seems to have no valid port.
    let host = rest.split(['/', '?', '#']).next().unwrap_or_default();
    let is_cut = host
        .rsplit_once(':')
        .is_some_and(|(_, port)| port.parse::<u16>().is_err() && !port.contains(['@', ']']));
    let user = if is_cut { rest.find('@') } else { host.rfind('@') };
    rest = &rest[user.map_or(0, |at| at + 1)..];
    // In a bucket these marks belong to a glob or a key, as in `c#/lang=en`, unless `name=` follows.
    let is_query = |&at: &usize| {
        is_web_url(url)
            || rest[at + 1..].split_once('=').is_some_and(|(name, _)| !name.is_empty() && !name.contains('/'))
    };
    let end = rest.match_indices(['?', '#']).map(|(at, _)| at).find(is_query).unwrap_or(rest.len());
    format!("{scheme}://{}", &rest[..end])
}

/// "1 value", "2 values".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// A shape as Python prints it.
pub fn shape_text<T: ToString>(dims: impl IntoIterator<Item = T>) -> String {
    let dims: Vec<String> = dims.into_iter().map(|dim| dim.to_string()).collect();
    format!("({}{})", dims.join(", "), if dims.len() == 1 { "," } else { "" })
}

/// Up to three of `names` that look like `name`, the likeliest first.
pub(crate) fn nearest<'a>(name: &str, names: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let name = name.to_lowercase();
    let likeness = |other: &str| {
        let other = other.to_lowercase();
        let last_part = other.rsplit('/').next().unwrap_or(&other);
        let score = |text: &str| strsim::normalized_damerau_levenshtein(&name, text);
        score(&other).max(0.9 * score(last_part))
    };
    let mut scored: Vec<(f64, &str)> =
        names.map(|other| (likeness(other), other)).filter(|(score, _)| *score >= 0.55).collect();
    scored.sort_by(|a, b| b.0.total_cmp(&a.0));
    scored.into_iter().take(3).map(|(_, name)| name).collect()
}

/// Names in quotes, with commas between.
pub(crate) fn quoted<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    names.into_iter().map(|name| format!("{name:?}")).collect::<Vec<_>>().join(", ")
}

/// Aligns cells under a first row of titles. A column with nothing under its title is left out.
pub fn table(rows: &[Vec<String>]) -> String {
    let columns = rows.first().map_or(0, Vec::len);
    let used = |&column: &usize| rows.len() == 1 || rows[1..].iter().any(|row| !row[column].is_empty());
    let widest = |column: usize| (column, rows.iter().map(|row| row[column].width()).max().unwrap_or(0));
    let widths: Vec<(usize, usize)> = (0..columns).filter(used).map(widest).collect();
    let line = |row: &Vec<String>| {
        let cell = |&(column, width): &(usize, usize)| {
            row[column].clone() + &" ".repeat(width + 2 - row[column].width())
        };
        widths.iter().map(cell).collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}
