//! Shards that the names of the others promise, as `train-00003-of-00008` promises seven more.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use crate::error::{Error, ErrorKind};
use crate::text::{counted, public_name};

/// A name that claims more shards than this is not numbered by that rule.
const MOST_SHARDS: u64 = 1_000_000;
const MOST_NAMED: usize = 4;

/// A path in its parts.
#[derive(Clone, Copy)]
struct Numbered<'a> {
    /// With the folders.
    start: &'a str,
    digits: &'a str,
    number: u64,
    /// `-of-00008`.
    of: &'a str,
    count: u64,
    ending: &'a str,
}

impl<'a> Numbered<'a> {
    fn parse(path: &'a Path) -> Option<Self> {
        let (text, name) = (path.to_str()?, super::file_name(path));
        let at = name.rfind("-of-").or_else(|| name.rfind("_of_")).filter(|_| !has_window(name))?;
        let (front, back) = text.strip_suffix(&name[at..]).map(|front| text.split_at(front.len()))?;
        let is_digit = |it: char| it.is_ascii_digit();
        let (start, digits) = front.split_at(front.trim_end_matches(is_digit).len());
        let (of, ending) = back.split_at(back.len() - back[4..].trim_start_matches(is_digit).len());
        let (number, count) = (digits.parse().ok()?, of[4..].parse().ok()?);
        (number <= count && count <= MOST_SHARDS).then_some(Self { start, digits, number, of, count, ending })
    }
}

/// Whether it has the time of one of Beam's windows, whose empty shards are never written.
fn has_window(name: &str) -> bool {
    name.as_bytes().windows(7).any(|it| matches!(it, [b'T', b'0'..=b'2', _, b':', _, _, b':']))
}

/// The shards of one name.
pub(crate) struct Series<'a> {
    pub first: &'a Path,
    name: Numbered<'a>,
    width: usize,
    /// Whether the endings differ, as they do where `datasets` put a hash in each.
    has_hashes: bool,
    pub numbers: BTreeSet<u64>,
}

impl<'a> Series<'a> {
    /// Those among `paths` that lack a shard.
    pub fn incomplete(paths: impl Iterator<Item = &'a Path>) -> Vec<Self> {
        let mut all = BTreeMap::new();
        for (first, name) in paths.filter_map(|path| Some((path, Numbered::parse(path)?))) {
            let (width, has_hashes) = (name.digits.len(), name.ending.starts_with('-'));
            let new = || Self { first, name, width, has_hashes, numbers: BTreeSet::new() };
            let series = all.entry((name.count, name.start)).or_insert_with(new);
            series.numbers.insert(name.number);
            series.width = series.width.min(width);
            series.has_hashes |= series.name.ending != name.ending;
        }
        // `top-10-of-2024` is a title.
        let is_title = |it: &Self| it.numbers.len() == 1 && it.width < it.name.of.len() - 4;
        let lacking: Vec<Self> =
            all.into_values().filter(|it| !is_title(it) && !is_whole(&it.numbers, it.count())).collect();
        // One series can be spread over folders, or have its worker's number in each name.
        let letters =
            |it: &Self| it.name.start.rsplit('/').next().map(|name| name.replace(char::is_numeric, ""));
        let spread = lacking.chunk_by(|a, b| a.count() == b.count()).filter(|parts| {
            let numbers: BTreeSet<u64> = parts.iter().flat_map(|it| &it.numbers).copied().collect();
            numbers.len() == parts.iter().map(|it| it.numbers.len()).sum::<usize>()
                && is_whole(&numbers, parts[0].count())
                && parts.iter().all(|it| letters(it) == letters(&parts[0]))
        });
        let spread: BTreeSet<u64> = spread.map(|parts| parts[0].count()).collect();
        lacking.into_iter().filter(|it| !spread.contains(&it.count())).collect()
    }

    pub fn count(&self) -> u64 {
        self.name.count
    }

    /// A glob, if its ending cannot be known.
    pub fn shard(&self, number: u64) -> PathBuf {
        let (Numbered { start, of, ending, .. }, width) = (self.name, self.width);
        format!("{start}{number:0width$}{of}{}", if self.has_hashes { "*" } else { ending }).into()
    }

    /// The numbers that it lacks, unless such a file `exists` after all.
    pub fn missing(&self, exists: impl Fn(&Path) -> bool) -> Vec<u64> {
        let (count, has) = (self.count(), |it: u64| self.numbers.contains(&it) || exists(&self.shard(it)));
        let from = u64::from(!self.numbers.contains(&0) && has(count));
        (from..from + count).filter(|&number| !has(number)).collect()
    }
}

/// Tools count from 0 or from 1, and some give the last number for the count.
fn is_whole(numbers: &BTreeSet<u64>, count: u64) -> bool {
    numbers.len() as u64 >= count + u64::from(numbers.contains(&0) && numbers.contains(&count))
}

/// For the shards that were `chosen` among `all` those of a folder. Gaps in other splits do no harm.
pub(super) fn refusal<'a>(
    folder: &Path,
    all: impl Iterator<Item = &'a Path>,
    chosen: impl Iterator<Item = &'a Path>,
) -> Option<Error> {
    let mut lacking = Series::incomplete(all);
    if lacking.is_empty() {
        return None;
    }
    let chosen: Vec<_> = chosen.map(|path| Numbered::parse(path).map(|it| (it.start, it.count))).collect();
    let names: BTreeSet<_> = chosen.iter().flatten().collect();
    lacking.retain(|it| names.contains(&(it.name.start, it.count())));
    let first = lacking.first()?;
    let (missing, Numbered { start, of, .. }) = (first.missing(|_| false), first.name);
    let name = |&number: &u64| {
        let path = first.shard(number);
        path.strip_prefix(folder).unwrap_or(&path).display().to_string()
    };
    let span = |run: &[u64]| match run {
        [first, .., last] => format!("{} to {}", name(first), name(last)),
        _ => name(&run[0]),
    };
    let runs = || missing.chunk_by(|a, b| a + 1 == *b);
    let cause = format!(
        "this folder lacks {} of {}: {}{}",
        counted(missing.len(), "shard"),
        first.count(),
        runs().take(MOST_NAMED).map(span).collect::<Vec<_>>().join(", "),
        if runs().count() > MOST_NAMED || lacking.len() > 1 {
            ", and others that `unspool verify` lists"
        } else {
            ""
        },
    );
    let glob = public_name(Path::new(&format!("{start}*{of}*")));
    let others = match chosen.iter().filter(|it| **it != Some((start, first.count()))).count() {
        0 => String::new(),
        count => format!(", in a list with globs for the {} of other names", counted(count, "shard")),
    };
    let remedy = format!(
        "Fetch what is missing. To read what is there, open the glob {glob:?} with no split={others}"
    );
    Some(Error::new(ErrorKind::NotFound, cause).remedy(remedy).in_file(folder))
}
