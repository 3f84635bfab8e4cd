//! The names of the shards.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::text::without_file_scheme;

/// A path whose last part may have `%d` or `%05d` for the shard's number.
#[derive(Clone)]
pub(crate) struct Target {
    /// As the user gave it.
    pub path: PathBuf,
    /// The number in the name of shard 0.
    pub first: usize,
    /// Whether the shards also replace what Spark has written in their folder.
    pub replaces_parts: bool,
    before: String,
    /// The least digits of the number, and what follows it.
    number: Option<(usize, String)>,
}

impl Target {
    pub fn new(path: &Path) -> Result<Self> {
        let path = &*without_file_scheme(path);
        let refuse = |cause: &str, remedy: &str| Err(Error::argument(cause).remedy(remedy).in_file(path));
        let text = path.to_string_lossy();
        let name = path.file_name().and_then(|name| name.to_str());
        let Some(name) = name.filter(|_| text != "-" && !text.ends_with('/')) else {
            return refuse("this is no name for a file", "Give one such as out/train-%05d.tfrecord");
        };
        let is_numbered =
            |folder: &Path| parse(&folder.file_name().unwrap_or_default().to_string_lossy()).1.is_some();
        if path.ancestors().skip(1).any(|folder| is_numbered(folder) && !folder.is_dir()) {
            return refuse("the shards lie in one folder", "Move the %d into the file's name");
        }
        let (before, number) = parse(name);
        let number = match number.map(|(width, rest)| (width, parse(rest))) {
            Some((_, (_, Some(_)))) => return refuse("a name has one %d", "Write %% for a percent sign"),
            number => number.map(|(width, (after, _))| (width, after)),
        };
        let path = match (path.strip_prefix("~"), std::env::home_dir()) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => path.to_owned(),
        };
        Ok(Self { path, first: 0, replaces_parts: false, before, number })
    }

    /// One file, whatever its name holds.
    pub fn file(path: &Path) -> Self {
        let before = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Self { path: path.to_owned(), first: 0, replaces_parts: false, before, number: None }
    }

    pub fn is_sharded(&self) -> bool {
        self.number.is_some()
    }

    pub fn name(&self, shard: usize) -> String {
        match &self.number {
            Some((width, after)) => format!("{}{:0width$}{after}", self.before, self.first + shard),
            None => self.before.clone(),
        }
    }

    pub fn shard(&self, shard: usize) -> PathBuf {
        self.path.with_file_name(self.name(shard))
    }

    /// With digits enough for `count` shards, so that their names sort as their numbers do.
    pub fn fitted(&self, count: usize) -> Self {
        self.widened((self.first + count).saturating_sub(1).to_string().len())
    }

    /// With at least these digits.
    pub fn widened(&self, digits: usize) -> Self {
        let number = self.number.clone().map(|(width, after)| (width.max(digits), after));
        Self { number, ..self.clone() }
    }

    /// How many digits the name of a shard has.
    pub fn digits(&self, name: &str) -> usize {
        self.number.as_ref().map_or(0, |(_, after)| name.len() - self.before.len() - after.len())
    }

    /// The shards among these names, by their numbers, that a write of `count` shards replaces.
    ///
    /// More zeros than the target has are ours only if some number needs that many digits.
    pub(super) fn shards_among(&self, names: &[String], count: usize) -> Vec<(usize, String)> {
        let shard = |name: &String| Some((self.padded_number_of(name)?, name.clone()));
        let mut shards: Vec<(usize, String)> = names.iter().filter_map(shard).collect();
        let unpadded = shards.iter().filter(|(_, name)| self.number_of(name).is_some());
        let mut widths: HashSet<usize> = unpadded.map(|(_, name)| self.digits(name)).collect();
        widths.insert(self.digits(&self.fitted(count).name(0)));
        shards.retain(|(_, name)| widths.contains(&self.digits(name)));
        shards.sort_unstable();
        shards
    }

    /// The same as [`number_of`](Self::number_of), with any more zeros.
    pub(super) fn padded_number_of(&self, name: &str) -> Option<usize> {
        let number = match &self.number {
            Some((_, after)) => name.strip_prefix(&self.before)?.strip_suffix(after.as_str())?,
            None => "",
        };
        self.widened(number.len()).number_of(name)
    }

    /// The number of the shard that has this name.
    pub(super) fn number_of(&self, name: &str) -> Option<usize> {
        let shard = match &self.number {
            Some((_, after)) => name
                .strip_prefix(&self.before)?
                .strip_suffix(after)?
                .parse::<usize>()
                .ok()?
                .checked_sub(self.first)?,
            None => 0,
        };
        (self.name(shard) == name).then_some(shard)
    }
}

/// The text before the first number, and that number's width with the rest.
fn parse(mut rest: &str) -> (String, Option<(usize, &str)>) {
    let mut before = String::new();
    while let Some((text, tail)) = rest.split_once('%') {
        before += text;
        if let Some((digits, after)) = tail.split_once('d')
            && (digits.is_empty() || digits.starts_with('0'))
            && let Ok(width) = format!("0{digits}").parse::<u8>()
        {
            return (before, Some((width.into(), after)));
        }
        before.push('%');
        rest = tail.strip_prefix('%').unwrap_or(tail);
    }
    (before + rest, None)
}
