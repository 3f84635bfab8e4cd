//! The `configs` of a Hugging Face dataset card, which name the files of each config and split.

mod yaml;

use glob::{MatchOptions, Pattern};
use serde_json::Value;

use super::splits::{ALL_SPLITS, choose};
use super::{Folder, Manifest, Request};
use crate::error::{Error, Result};
use crate::text::{counted, public_name};

/// Configs that an error names.
const MOST_SHOWN: usize = 8;

pub(super) struct DatasetCard;

impl Manifest for DatasetCard {
    fn refine(&self, folder: &mut Folder, request: &Request<'_>) -> Result<()> {
        let card = folder.path.join("README.md");
        if folder.has_splits || request.split == Some(ALL_SPLITS) || !folder.ignored.contains(&card) {
            return Ok(());
        }
        let text = request.client.read_if_there(&card)?.unwrap_or_default();
        let Some(header) = header(&String::from_utf8_lossy(&text)) else { return Ok(()) };
        let header = yaml::parse(&header).map_err(|cause| {
            Error::format(format!("the header of the dataset card cannot be read: {cause}"))
                .remedy("Fix it, or name the files with a glob")
                .in_file(&card)
        })?;
        // A manifest may have put the shards in an order of its own.
        let mut paths: Vec<(String, usize)> = folder.relative_paths().into_iter().zip(0..).collect();
        paths.sort_unstable();
        // A download may hold only some configs and splits.
        let configs: Vec<Config<'_>> =
            items(&header["configs"]).filter_map(|it| Config::new(it, &paths)).collect();
        let config = match (&configs[..], configs.iter().find(|config| config.is_default)) {
            ([], _) => return Ok(()),
            ([config], _) | (_, Some(config)) => config,
            _ => return Err(several_configs(&configs)),
        };
        let listed = flags(paths.len(), configs.iter().flat_map(|config| &config.files));
        if let Some(first) = listed.iter().position(|it| !it) {
            folder.warnings.push(format!(
                "ignored {} that no config in README.md names, such as {:?}. split={ALL_SPLITS:?} (--split all) reads every file",
                counted(listed.iter().filter(|it| !**it).count(), "data file"),
                public_name(&folder.shards[first].path),
            ));
        }
        let mut names: Vec<&str> = config.files.iter().filter_map(|files| files.split).collect();
        names.dedup();
        // Where the card names none, the names of the files may.
        let chosen = (!names.is_empty()).then(|| choose(&names, request.split)).transpose()?;
        folder.keep(flags(paths.len(), config.files.iter().filter(|files| files.split == chosen)));
        folder.has_splits = chosen.is_some();
        Ok(())
    }
}

/// The YAML between two lines of `---`, if it has configs.
fn header(card: &str) -> Option<String> {
    let mut lines = card.trim_start_matches('\u{feff}').trim_start().lines();
    lines.next().filter(|line| line.trim_end() == "---")?;
    let lines: Vec<&str> = lines.take_while(|line| line.trim_end() != "---").collect();
    lines.iter().any(|line| line.trim_start().starts_with("configs:")).then(|| lines.join("\n"))
}

struct Config<'a> {
    name: &'a str,
    is_default: bool,
    files: Vec<Matches<'a>>,
}

/// What one pattern matches.
struct Matches<'a> {
    split: Option<&'a str>,
    pattern: String,
    /// Places among the folder's shards.
    shards: Vec<usize>,
}

impl<'a> Config<'a> {
    /// `None` if none of its files is among `paths`.
    fn new(config: &'a Value, paths: &[(String, usize)]) -> Option<Self> {
        let name = config["config_name"].as_str()?;
        let data_dir = config["data_dir"].as_str().unwrap_or_default();
        let mut patterns: Vec<(Option<&str>, &str)> = Vec::new();
        for entry in items(&config["data_files"]) {
            let named = items(entry.get("path").unwrap_or(entry)).filter_map(Value::as_str);
            patterns.extend(named.map(|pattern| (entry["split"].as_str(), pattern)));
        }
        if patterns.is_empty() {
            patterns.push((None, "**"));
        }
        let files = patterns.into_iter().map(|(split, pattern)| {
            let parts =
                data_dir.split('/').chain(pattern.split('/')).filter(|part| !matches!(*part, "" | "."));
            let pattern = parts.collect::<Vec<_>>().join("/");
            Matches { split, shards: matching(&pattern, paths), pattern }
        });
        let files: Vec<Matches<'_>> = files.filter(|files| !files.shards.is_empty()).collect();
        let is_default =
            name == "default" || matches!(config["default"].as_str(), Some("true" | "True" | "yes"));
        (!files.is_empty()).then_some(Self { name, is_default, files })
    }
}

/// The items of a list. One value stands for a list of it.
fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter()
}

/// `paths` are sorted, so only those with the pattern's start are tried: a card can have thousands of configs.
fn matching(pattern: &str, paths: &[(String, usize)]) -> Vec<usize> {
    let start = pattern.split(['*', '?', '[']).next().unwrap_or_default();
    let (glob, options) =
        (Pattern::new(pattern), MatchOptions { require_literal_separator: true, ..MatchOptions::new() });
    paths[paths.partition_point(|(path, _)| path.as_str() < start)..]
        .iter()
        .take_while(|(path, _)| path.starts_with(start))
        .filter(|(path, _)| path == pattern || glob.as_ref().is_ok_and(|it| it.matches_with(path, options)))
        .map(|(_, place)| *place)
        .collect()
}

/// For each of `count` shards, whether it is among `files`.
fn flags<'a>(count: usize, files: impl Iterator<Item = &'a Matches<'a>>) -> Vec<bool> {
    let mut flags = vec![false; count];
    files.flat_map(|files| &files.shards).for_each(|&at| flags[at] = true);
    flags
}

fn several_configs(configs: &[Config<'_>]) -> Error {
    let show = |config: &Config<'_>| format!("{:?} ({})", config.name, config.files[0].pattern);
    let shown: Vec<String> = configs.iter().take(MOST_SHOWN).map(show).collect();
    let more = if configs.len() > MOST_SHOWN { ", ..." } else { "" };
    Error::argument(format!("this dataset has several configs: {}{more}", shown.join(", ")))
        .remedy("Open the folder of one, or name its files with a glob")
}
