//! Splits and classes, from the names of folders.

use std::collections::{BTreeMap, BTreeSet};

use crate::catalog::splits::{ALL_SPLITS, choose, of_folders, sorted};
use crate::error::Result;
use crate::io::Entry;

/// As torchvision walks them: by folder from the top, and the files of each before the folders in it.
pub(super) fn order(name: &str) -> (&str, &str, &str) {
    let (folder, file) = name.rsplit_once('/').unwrap_or(("", name));
    (folder.split('/').next().unwrap_or_default(), folder, file)
}

/// The folders on the way to a file.
fn folders(name: &str) -> impl Iterator<Item = &str> + Clone {
    name.rsplit_once('/').into_iter().flat_map(|(folder, _)| folder.split('/'))
}

/// Where there are none, all files are in split 0.
#[derive(Default)]
pub(super) struct Splits {
    /// How many folders lie above those of the splits.
    depth: Option<usize>,
    /// The split of each such folder.
    folders: BTreeMap<String, usize>,
    names: Vec<String>,
}

impl Splits {
    /// They are the outermost folders that are named as splits, or else those within these.
    pub fn of<'a>(files: impl Iterator<Item = &'a str> + Clone) -> Self {
        let mut paths: Vec<&str> =
            files.clone().filter_map(|name| Some(&name[..=name.rfind('/')?])).collect();
        paths.dedup();
        let mut forks = 0;
        for depth in 0.. {
            let level: BTreeSet<&str> = paths.iter().filter_map(|path| folders(path).nth(depth)).collect();
            let level: Vec<&str> = level.into_iter().collect();
            if level.is_empty() || forks > 1 {
                break;
            }
            // A few pictures in `test` beside many others are no split.
            let has_most =
                || 2 * files.clone().filter(|it| folders(it).count() > depth).count() > files.clone().count();
            if let Some(own) = of_folders(&level).filter(|_| (depth == 0 || level.len() > 1) && has_most()) {
                let names: Vec<String> = sorted(own.clone()).into_iter().map(str::to_owned).collect();
                let number = |name: &&str| names.iter().position(|it| it == name).unwrap_or(0);
                let folders = level.iter().map(|&it| it.to_owned()).zip(own.iter().map(number)).collect();
                return Self { depth: Some(depth), folders, names };
            }
            forks += usize::from(level.len() > 1 || forks > 0);
        }
        Self::default()
    }

    pub fn exist(&self) -> bool {
        self.depth.is_some()
    }

    /// `None` for a file that lies outside the splits.
    pub fn number(&self, name: &str) -> Option<usize> {
        self.depth.map_or(Some(0), |depth| self.folders.get(folders(name).nth(depth)?).copied())
    }

    /// A split is asked for by its name or by that of its folder.
    pub fn chosen(&self, asked: Option<&str>) -> Result<Vec<usize>> {
        if !self.exist() || asked == Some(ALL_SPLITS) {
            return Ok((0..self.names.len().max(1)).collect());
        }
        let names: Vec<&str> = self.names.iter().map(String::as_str).collect();
        let asked = asked.map(|asked| self.folders.get(asked).map_or(asked, |&split| names[split]));
        let chosen = choose(&names, asked)?;
        Ok(names.iter().position(|name| *name == chosen).into_iter().collect())
    }

    /// The folder that holds just this split, if one does.
    pub fn folder(&self, split: usize) -> Option<&str> {
        let mut own = self.folders.iter().filter(|it| *it.1 == split && self.depth == Some(0));
        own.next().filter(|_| own.next().is_none()).map(|it| it.0.as_str())
    }

    /// The folders on the way to a file, without that of its split.
    fn others<'a>(&self, name: &'a str) -> impl Iterator<Item = &'a str> {
        let depth = self.depth;
        folders(name).enumerate().filter(move |it| Some(it.0) != depth).map(|it| it.1)
    }
}

/// The classes of all splits, numbered in the order of their names.
pub(super) struct Classes<'a> {
    splits: &'a Splits,
    pub names: Vec<&'a str>,
    /// For each split that has classes, how many folders lie above theirs.
    depths: BTreeMap<usize, usize>,
}

impl<'a> Classes<'a> {
    /// `entries` are the files and the empty folders, which count so that a class with no file moves no other.
    pub fn of(splits: &'a Splits, entries: impl Iterator<Item = &'a Entry>) -> Self {
        // The files in each folder of each split.
        let mut all: BTreeMap<usize, Vec<(&str, usize)>> = BTreeMap::new();
        for name in entries.map(|it| &*it.name) {
            let Some(split) = splits.number(name) else { continue };
            let (own, folder) =
                (all.entry(split).or_default(), &name[..name.rfind('/').map_or(0, |at| at + 1)]);
            if own.last().is_none_or(|last| last.0 != folder) {
                own.push((folder, 0));
            }
            own.last_mut().into_iter().for_each(|last| last.1 += usize::from(name != folder));
        }
        let mut found = Vec::new();
        for (&split, own) in &all {
            let level = |depth: usize| {
                let class = |it: &(&'a str, usize)| splits.others(it.0).nth(depth);
                let files = |is_in: bool| -> usize {
                    own.iter().filter(|it| class(it).is_some() == is_in).map(|it| it.1).sum()
                };
                // A few pictures in folders beside many others are no classes.
                let classes: BTreeSet<&str> = own.iter().filter_map(class).collect();
                (files(true) > files(false) && (classes.len() > 1 || files(false) == 0))
                    .then_some((depth, classes))
            };
            // A folder that all share, such as `images`, is no class if there are several within it.
            let several = (0..).map_while(level).find(|(_, classes)| classes.len() > 1);
            let lone = || level(0).filter(|_| splits.depth.unwrap_or(0) == 0);
            found.extend(several.or_else(lone).map(|(depth, classes)| (split, depth, classes)));
        }
        let known: BTreeSet<&str> =
            found.iter().filter(|it| it.2.len() > 1).flat_map(|it| it.2.clone()).collect();
        // As `test/images` beside the classes of `train`.
        found.retain(|(.., classes)| known.is_empty() || !classes.is_disjoint(&known));
        let names: BTreeSet<&str> = found.iter().flat_map(|it| it.2.iter().copied()).collect();
        let depths = found.iter().map(|it| (it.0, it.1)).collect();
        Self { splits, names: names.into_iter().collect(), depths }
    }

    pub fn label(&self, split: usize, name: &str) -> Option<usize> {
        self.names.binary_search(&self.splits.others(name).nth(*self.depths.get(&split)?)?).ok()
    }

    pub fn exist_in(&self, split: usize) -> bool {
        self.depths.contains_key(&split)
    }

    /// Whether a file is a record: where there are classes, it must be in one.
    pub fn has(&self, split: usize, name: &str) -> bool {
        !self.exist_in(split) || self.label(split, name).is_some()
    }
}
