//! Splits told from the names of files and folders, by the conventions of Hugging Face's `datasets`.
//!
//! Unlike there, one keyword among other names makes no split, so that a class can be called `test_tube`.

use super::{Folder, Manifest, Request, is_number};
use crate::error::{Error, Result};
use crate::text::quoted;

/// Joins the splits. TFDS and `datasets` reserve the name for that too.
pub(crate) const ALL_SPLITS: &str = "all";

/// The words for each split, with its name first.
const KEYWORDS: [&[&str]; 3] = [
    &["train", "training"],
    &["validation", "valid", "dev", "val"],
    &["test", "testing", "eval", "evaluation"],
];

/// The split that is asked for, or the only one.
pub(super) fn choose<'a>(names: &[&'a str], asked: Option<&str>) -> Result<&'a str> {
    let cause = match (asked, names) {
        (None, [only]) => return Ok(only),
        (None, _) => "this dataset has several splits".to_owned(),
        (Some(asked), _) => match names.iter().find(|name| **name == asked) {
            Some(name) => return Ok(name),
            None => format!("there is no split {asked:?}"),
        },
    };
    let (offered, names) = (if asked.is_none() { names } else { &[] }, quoted(names.iter().copied()));
    Err(Error::argument(cause)
        .with_splits(offered)
        .remedy(format!("Choose one of {names} with split= (--split), or {ALL_SPLITS:?} for all of them")))
}

pub(super) struct SplitNames;

impl Manifest for SplitNames {
    fn refine(&self, folder: &mut Folder, request: &Request<'_>) -> Result<()> {
        if folder.is_glob || folder.has_splits || request.split == Some(ALL_SPLITS) {
            return Ok(());
        }
        let paths = folder.relative_paths();
        let paths: Vec<&str> = paths.iter().map(String::as_str).collect();
        let Some(labels) = label(&paths) else { return Ok(()) };
        let names = names(labels.iter().flatten());
        let kept = request.split.filter(|asked| !names.contains(asked)).and_then(|asked| {
            let is_called = |(label, path): (&Option<Label<'_>>, &&str)| {
                label.is_some_and(|it| it.word == asked) || shard_stem(last_part(path)) == Some(asked)
            };
            let kept: Vec<bool> = labels.iter().zip(&paths).map(is_called).collect();
            let called =
                labels.iter().zip(&kept).filter_map(|(label, kept)| label.as_ref().filter(|_| *kept));
            (self::names(called).len() == 1).then_some(kept)
        });
        match kept {
            Some(kept) => folder.keep(kept),
            None => {
                let chosen = choose(&names, request.split)?;
                folder.keep(labels.iter().map(|label| label.is_some_and(|it| it.split == chosen)));
            }
        }
        folder.has_splits = true;
        Ok(())
    }
}

/// The split that a name stands for.
#[derive(Clone, Copy)]
struct Label<'a> {
    split: &'a str,
    /// The keyword in the name, such as `val`, by which it can be asked for too.
    word: &'a str,
    /// Whether that is part of a longer name, as in `test_tube`.
    is_joined: bool,
}

/// The split of each file, if the folder has splits. Some files have none where the others make several.
fn label<'a>(paths: &[&'a str]) -> Option<Vec<Option<Label<'a>>>> {
    let all = |paths: &[&'a str], rule: &dyn Fn(&'a str) -> Option<Label<'a>>| {
        paths.iter().map(|path| rule(path).map(Some)).collect::<Option<Vec<_>>>()
    };
    let has_several = |labels: &Vec<Option<Label<'_>>>| names(labels.iter().flatten()).len() > 1;
    let in_data = |path: &'a str| {
        let name = path.strip_prefix("data/").filter(|name| !name.contains('/'))?;
        any_name(name).filter(|it| name[it.split.len()..].contains('.'))
    };
    // What all paths share, such as `my_eval/`, tells no split from another.
    let shared = shared_start(paths);
    let rests: Vec<&str> = paths.iter().map(|path| &path[shared..]).collect();
    let depths = 0..rests.first()?.matches('/').count();
    let by_folder = |depth| all(&rests, &|path| keyword(path.rsplit_once('/')?.0.split('/').nth(depth)?));
    let outermost = |path: &'a str| path.split('/').find_map(keyword);
    let is_plain = |label: &Label<'_>| !label.is_joined;
    all(paths, &in_data)
        .or_else(|| depths.filter_map(by_folder).find(has_several))
        .or_else(|| all(&rests, &|path| keyword(last_part(path))).filter(has_several))
        .or_else(|| all(&rests, &outermost).filter(has_several))
        // `unsupervised-00000-of-00001` is a split beside `train-00000-of-00001`.
        .or_else(|| {
            all(paths, &|path| any_name(last_part(path)))
                .filter(|it| it.iter().flatten().any(is_plain))
                .filter(has_several)
        })
        .or_else(|| {
            let plain = |path: &&'a str| path.split('/').filter_map(keyword).find(is_plain);
            Some(rests.iter().map(plain).collect()).filter(has_several)
        })
        // `train_data` and `test_data` beside `sample_submission`.
        .or_else(|| {
            let labels: Vec<_> = rests.iter().map(|path| keyword(last_part(path))).collect();
            Some(labels).filter(|it| has_several(it) && 2 * it.iter().flatten().count() > it.len())
        })
        .or_else(|| all(paths, &outermost))
}

/// The split of each of these folders, unless they are classes: one of those may be `train` or `test_tube`.
pub(super) fn of_folders<'a>(folders: &[&'a str]) -> Option<Vec<&'a str>> {
    // What all share, as in `seg_train` and `seg_test`, joins no word to another.
    let shared = if folders.len() > 1 { shared_start(folders) } else { 0 };
    let labels: Vec<_> = folders.iter().map(|it| keyword(&it[shared..]).or_else(|| keyword(it))).collect();
    let found = || labels.iter().flatten();
    let plain = names(found().filter(|it| !it.is_joined)).len();
    let are_splits = match found().count() == labels.len() {
        true => plain > 0 || names(found()).len() > 1,
        false => plain > 1 && 2 * found().count() >= labels.len(),
    };
    are_splits.then(|| labels.iter().zip(folders).map(|(it, own)| it.map_or(*own, |it| it.split)).collect())
}

/// Each once, with training first.
fn names<'a: 'b, 'b>(labels: impl Iterator<Item = &'b Label<'a>>) -> Vec<&'a str> {
    sorted(labels.map(|label| label.split).collect())
}

pub(super) fn sorted(mut names: Vec<&str>) -> Vec<&str> {
    names.dedup();
    names.sort_by_key(|name| (KEYWORDS.iter().take_while(|words| words[0] != *name).count(), *name));
    names.dedup();
    names
}

/// `=` is for partitions such as `split=train`.
fn is_separator(it: char) -> bool {
    matches!(it, '-' | '.' | '_' | ' ' | '=' | '/' | '0'..='9')
}

/// The bytes of the whole words that all paths start with.
fn shared_start(paths: &[&str]) -> usize {
    let first = paths.first().map_or(&[][..], |path| path.as_bytes());
    let same = |path: &&str| first.iter().zip(path.bytes()).take_while(|(a, b)| **a == *b).count();
    let shared = &first[..paths.iter().map(same).min().unwrap_or(0)];
    shared.iter().rposition(|&byte| is_separator(byte.into())).map_or(0, |at| at + 1)
}

fn last_part(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// The first keyword in a name. One that stands alone wins, as `train` does in `test_tube-train.tar`.
fn keyword(name: &str) -> Option<Label<'static>> {
    fn joins(mut beside: impl Iterator<Item = char>) -> bool {
        matches!(beside.next(), Some('_' | ' ')) && beside.next().is_some_and(char::is_alphabetic)
    }
    let mut end = 0;
    let labels = name.split(is_separator).filter_map(|part| {
        let start = end;
        end += part.len() + 1;
        let (split, word) = KEYWORDS.iter().find_map(|words| {
            Some((words[0], *words.iter().find(|word| word.eq_ignore_ascii_case(part))?))
        })?;
        let is_joined = joins(name[..start].chars().rev()) || joins(name[end - 1..].chars());
        Some(Label { split, word, is_joined })
    });
    labels.min_by_key(|label| label.is_joined)
}

/// The `NAME` of `NAME-00000-of-00004.parquet`.
fn shard_stem(name: &str) -> Option<&str> {
    let (front, back) = name.rsplit_once("-of-")?;
    let (stem, number) = front.rsplit_once('-')?;
    let is_word = |word: &str| !word.is_empty() && word.chars().all(|it| it.is_alphanumeric() || it == '_');
    (number.len() == 5 && is_number(number) && is_number(back.get(..5)?) && stem.split('.').all(is_word))
        .then_some(stem)
}

/// A shard that is numbered as `datasets` does names its split, whatever the word.
fn any_name(name: &str) -> Option<Label<'_>> {
    let split = shard_stem(name)?;
    let unknown = Label { split, word: split, is_joined: true };
    Some(Label { split, ..keyword(split).unwrap_or(unknown) })
}
