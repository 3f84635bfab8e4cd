//! Which files make a dataset, and what their folders say about them.
//!
//! `io::list` expands patterns and walks folders. Each [`Manifest`] knows one kind of folder.

mod card;
mod companions;
mod files;
mod hive;
mod hub_cache;
mod json_files;
mod leftovers;
mod lookalikes;
mod mds;
pub(crate) mod media;
mod numbering;
mod saved;
mod slices;
mod spark;
mod splits;
mod table_formats;
mod tfds;
mod token_files;
mod truncation;
mod warnings;

use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) use files::Files;
pub(crate) use hive::PartitionKey;
pub(crate) use media::{ListedKey, MediaListing};
pub(crate) use numbering::Series;
use slices::SplitPart;
pub(crate) use slices::{Slice, SliceUnit};
pub(crate) use splits::ALL_SPLITS;
pub(crate) use tfds::{MergedFeatures, Metadata};

use crate::error::{Error, ErrorKind, Result};
use crate::format;
use crate::io::{self, Client, Listing};

/// In the order in which they apply: what is no data goes before a split is chosen.
const MANIFESTS: [&dyn Manifest; 14] = [
    &table_formats::TableFormats,
    &hub_cache::HubCache,
    &lookalikes::Lookalikes,
    &leftovers::Leftovers,
    &json_files::JsonFiles,
    &spark::CommitLogs,
    &companions::Companions,
    &tfds::Tfds,
    &saved::SavedToDisk,
    &mds::MdsIndex,
    &token_files::TokenFiles,
    &warnings::LargeSidecars,
    &card::DatasetCard,
    &splits::SplitNames,
];

/// What one kind of folder says about itself.
trait Manifest {
    /// What to open in place of a file of metadata that was named.
    fn resolve(&self, _name: &Path, _request: &Request<'_>) -> Result<Option<PathBuf>> {
        Ok(None)
    }

    /// The shards of a folder whose metadata names them. Such a folder is not walked, so it may be on a web server.
    fn discover(&self, _folder: &Path, _request: &Request<'_>) -> Result<Option<Vec<Shard>>> {
        Ok(None)
    }

    /// Narrows or refuses what a folder or a glob held.
    fn refine(&self, folder: &mut Folder, request: &Request<'_>) -> Result<()>;

    /// The same for files that were named one by one.
    fn refine_named(&self, _shards: &mut Vec<Shard>, _request: &Request<'_>) -> Result<()> {
        Ok(())
    }
}

/// The arguments that choose among the files of a folder.
pub(crate) struct Request<'a> {
    pub split: Option<&'a str>,
    pub format: Option<&'a str>,
    pub client: &'a Client,
    pub tables: &'a dyn ReadTable,
}

/// Reads data files that describe others, in whichever format they are.
pub(crate) trait ReadTable {
    /// All rows of each file, with the columns of all.
    fn read_tables(&self, paths: &[PathBuf]) -> Result<Vec<arrow_array::RecordBatch>>;
}

/// The shards of one operand of `+` in a request's split, by their numbers in the catalog.
#[derive(Clone)]
pub(crate) struct SplitFiles {
    name: String,
    pub files: Range<usize>,
    pub slice: Option<Slice>,
}

impl SplitFiles {
    /// Names the split in an error about its slice.
    pub fn blame(&self, error: Error) -> Error {
        if error.kind() != ErrorKind::Argument || error.path().is_some() {
            return error;
        }
        Error::argument(format!("split {:?}: {}", self.name, error.cause()))
    }
}

/// One data file.
#[derive(Clone)]
pub(crate) struct Shard {
    /// As the user named it, with any secrets of a URL.
    pub path: PathBuf,
    /// As its folder's metadata lists them.
    pub records: Option<u64>,
    /// What else that metadata says of it, for its format.
    pub entry: Option<Arc<serde_json::Value>>,
    /// That of its folder, if it was looked for.
    pub metadata: Option<Arc<Metadata>>,
    /// Its place in a list whose order need not be that of the names.
    pub order: Option<usize>,
    /// Its records, if it is a folder with a file for each.
    pub listed: Option<MediaListing>,
}

impl Shard {
    pub fn new(path: PathBuf) -> Self {
        Self { path, records: None, entry: None, metadata: None, order: None, listed: None }
    }

    fn name(&self) -> &str {
        file_name(&self.path)
    }
}

/// What one folder or glob held.
struct Folder {
    /// As the user named it.
    path: PathBuf,
    is_glob: bool,
    /// Sorted bytewise.
    shards: Vec<Shard>,
    ignored: Vec<PathBuf>,
    /// The shards of other splits and configs.
    left_out: Vec<PathBuf>,
    /// The folders in it whose shards were discovered.
    datasets: Vec<PathBuf>,
    /// Whether a manifest has chosen its split.
    has_splits: bool,
    warnings: Vec<String>,
}

impl Folder {
    /// Takes the shards that are no data out.
    fn ignore(&mut self, mut is_other: impl FnMut(&Shard) -> bool) {
        self.ignored.extend(self.shards.extract_if(.., |shard| is_other(shard)).map(|shard| shard.path));
    }

    /// Keeps the shards whose places are true.
    fn keep(&mut self, kept: impl IntoIterator<Item = bool>) {
        let mut kept = kept.into_iter();
        self.left_out.extend(self.shards.extract_if(.., |_| kept.next() != Some(true)).map(|it| it.path));
    }

    /// An error if the names of its shards promise more. A glob is taken as given, and metadata has its own list.
    fn missing_shards(&self) -> Option<Error> {
        let chosen = || {
            self.shards
                .iter()
                .filter(|it| it.metadata.is_none() && it.order.is_none())
                .map(|it| it.path.as_path())
        };
        let all = chosen().chain(self.left_out.iter().map(PathBuf::as_path));
        (!self.is_glob).then(|| numbering::refusal(&self.path, all, chosen()))?
    }

    /// The path of each shard within the folder.
    fn relative_paths(&self) -> Vec<String> {
        let within = |shard: &Shard| {
            shard.path.strip_prefix(&self.path).unwrap_or(&shard.path).to_string_lossy().into_owned()
        };
        self.shards.iter().map(within).collect()
    }
}

/// The shards of a dataset, in reading order.
#[derive(Clone, Default)]
pub(crate) struct Catalog {
    pub shards: Vec<Shard>,
    /// What its folders held besides data.
    pub ignored: Vec<PathBuf>,
    /// What the shards' metadata says of the fields. A partition keeps that of the whole dataset.
    pub fields: Arc<MergedFeatures>,
    /// The columns in the names of its folders, which a partition keeps too.
    pub partition_keys: Arc<[PartitionKey]>,
    /// The fewest parts in the name of a folder that was walked.
    depth: Option<usize>,
    /// What was asked for. The shards are those of the whole splits, each once.
    pub splits: Vec<SplitFiles>,
    warnings: Vec<String>,
    has_splits: bool,
    /// For the first folder that lacks some. A check lists them all instead.
    missing_shards: Option<Error>,
}

impl Catalog {
    /// The names that are local folders with its shards in them.
    pub fn folders_among(&self, names: &[PathBuf]) -> Arc<[PathBuf]> {
        let files: std::collections::HashSet<&PathBuf> =
            self.shards.iter().map(|shard| &shard.path).collect();
        names.iter().filter(|name| !files.contains(name) && name.is_dir()).cloned().collect()
    }

    pub fn open(patterns: &[PathBuf], request: &Request<'_>) -> Result<Self> {
        let mut catalog = Self::default();
        catalog.add_splits(request, |catalog, request| {
            catalog.add(patterns, request)?;
            match request.split.filter(|&split| split != ALL_SPLITS && !catalog.has_splits) {
                None => Ok(()),
                Some(split) => Err(Error::argument(format!(
                    "there is no split {split:?}, since no folder here has splits"
                ))
                .remedy(
                    "Leave out split= (--split), or slice all records, as in \"all[:10%]\". \
                     Globs and files are read as they are named",
                )),
            }
        })?;
        catalog.missing_shards.take().map_or_else(|| catalog.describe(request.client), Err)
    }

    /// For a check: with an error for each name that is not there, and every count of records that is listed.
    pub fn open_existing(patterns: &[PathBuf], request: &Request<'_>) -> Result<(Self, Vec<Error>)> {
        let (mut catalog, mut absent) = (Self::default(), Vec::new());
        let names = patterns.iter().map(|it| io::names(it)).collect::<Result<Vec<_>>>()?.concat();
        catalog.add_splits(request, |catalog, request| {
            for name in names.chunks(1) {
                match catalog.add(name, request) {
                    Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Io) => {
                        absent.push(error)
                    }
                    outcome => outcome?,
                }
            }
            Ok(())
        })?;
        let mut catalog = catalog.describe(request.client)?;
        tfds::read_counts(&mut catalog.shards, request.client)?;
        Ok((catalog, absent))
    }

    /// Of shards that were found before.
    pub fn of_shards(
        shards: Vec<Shard>,
        fields: Arc<MergedFeatures>,
        partition_keys: Arc<[PartitionKey]>,
    ) -> Self {
        Self { shards, fields, partition_keys, ..Self::default() }
    }

    /// Calls `add` with the plain name of each split that the request has.
    fn add_splits(
        &mut self,
        request: &Request<'_>,
        mut add: impl FnMut(&mut Self, &Request<'_>) -> Result<()>,
    ) -> Result<()> {
        for SplitPart { name: split, slice } in SplitPart::parse(request.split)? {
            let (name, start) = (split.unwrap_or_default().to_owned(), self.shards.len());
            let files = match self.splits.iter().find(|earlier| earlier.name == name) {
                Some(earlier) => earlier.files.clone(),
                None => {
                    let described = self.ignored.len();
                    add(self, &Request { split, ..*request })?;
                    companions::ignore_named_summaries(self)?;
                    // The same folders hold the same other files.
                    self.ignored.truncate(if self.splits.is_empty() { usize::MAX } else { described });
                    start..self.shards.len()
                }
            };
            self.splits.push(SplitFiles { name, files, slice });
        }
        Ok(())
    }

    fn add(&mut self, patterns: &[PathBuf], request: &Request<'_>) -> Result<()> {
        let discovered = RefCell::new(HashMap::new());
        let discover = |folder: &Path| {
            let found = MANIFESTS.iter().find_map(|it| it.discover(folder, request).transpose());
            let Some(shards) = found.transpose()? else { return Ok(None) };
            let paths = shards.iter().map(|shard| shard.path.clone()).collect();
            discovered.borrow_mut().extend(shards.into_iter().map(|shard| (shard.path.clone(), shard)));
            Ok(Some(paths))
        };
        let claimed = RefCell::new(Vec::new());
        let claim = |name: &Path, contents: &io::Contents<'_>| {
            Ok(media::claim(name, contents, request)?.map(|it| claimed.borrow_mut().push(it)).is_some())
        };
        let list = |patterns: &[PathBuf]| {
            claimed.borrow_mut().clear();
            io::list(patterns, format::is_data, &discover, &claim, request.client)
        };
        let patterns = resolved(patterns, request)?;
        let listings = list(&patterns).or_else(|error| {
            // Looking for prefixes would cost every remote name a request.
            let is_absent = error.kind() == ErrorKind::NotFound;
            let named =
                |name: &PathBuf| token_files::of_prefix(name, request).unwrap_or_else(|| name.clone());
            let named: Vec<PathBuf> = patterns.iter().take_while(|_| is_absent).map(named).collect();
            if is_absent && named != patterns { list(&named) } else { Err(error) }
        })?;
        let (discovered, mut claimed) = (discovered.into_inner(), claimed.into_inner().into_iter());
        for Listing { name, files, ignored, datasets, is_claimed } in listings {
            if let Some(mut folder) = is_claimed.then(|| claimed.next()).flatten() {
                self.shards.append(&mut folder.shards);
                self.warnings.append(&mut folder.warnings);
                self.has_splits |= folder.has_splits;
                continue;
            }
            let shard = |path| discovered.get(&path).cloned().unwrap_or_else(|| Shard::new(path));
            let mut shards: Vec<Shard> = files.into_iter().map(shard).collect();
            let Some(path) = name else {
                media::refuse_named(&shards, request)?;
                MANIFESTS.iter().try_for_each(|it| it.refine_named(&mut shards, request))?;
                self.shards.extend(shards);
                continue;
            };
            let first = shards.first().map(|shard| &shard.path).or(ignored.first());
            let (is_glob, had_shards) = (first.is_some_and(|it| !it.starts_with(&path)), !shards.is_empty());
            let (left_out, has_splits, warnings) = Default::default();
            let mut folder =
                Folder { path, is_glob, shards, ignored, left_out, datasets, has_splits, warnings };
            for manifest in MANIFESTS {
                manifest.refine(&mut folder, request).map_err(|error| error.or_in_file(&folder.path))?;
            }
            if folder.shards.is_empty() && !had_shards {
                return Err(io::no_data(&folder.path, &folder.ignored));
            }
            if folder.shards.is_empty() {
                let cause = "there is no data file here, only what an unfinished write left";
                return Err(Error::new(ErrorKind::NotFound, cause).in_file(&folder.path));
            }
            self.missing_shards = self.missing_shards.take().or_else(|| folder.missing_shards());
            // Of a glob, up to its first pattern.
            let depth = folder.path.iter().zip(&folder.shards[0].path).take_while(|(a, b)| a == b).count();
            self.depth = Some(self.depth.map_or(depth, |least| least.min(depth)));
            self.shards.append(&mut folder.shards);
            self.ignored.append(&mut folder.ignored);
            self.warnings.append(&mut folder.warnings);
            self.has_splits |= folder.has_splits;
        }
        Ok(())
    }

    fn describe(mut self, client: &Client) -> Result<Self> {
        self.warnings.extend(tfds::read_features(&mut self.shards, client)?);
        self.partition_keys = hive::keys(&self.shards, self.depth).into();
        Ok(Self { fields: Arc::new(MergedFeatures::of_shards(&self.shards)), ..self })
    }
}

/// With its folder in place of a file of metadata. Beside other files of that folder, as in a shell's `data/*`, it is left out.
fn resolved(patterns: &[PathBuf], request: &Request<'_>) -> Result<Vec<PathBuf>> {
    let mut all = Vec::with_capacity(patterns.len());
    for name in patterns {
        let found = MANIFESTS.iter().find_map(|it| it.resolve(name, request).transpose()).transpose()?;
        let has_neighbours = || patterns.iter().any(|other| other != name && other.parent() == name.parent());
        all.extend(found.map_or_else(|| Some(name.clone()), |folder| (!has_neighbours()).then_some(folder)));
    }
    Ok(all)
}

/// Empty unless it is UTF-8, as the names that tools give are.
fn file_name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

/// A name that holds from any working directory.
fn absolute(path: &Path) -> std::io::Result<PathBuf> {
    if io::is_url(path) { Ok(path.to_owned()) } else { std::path::absolute(Path::new(".").join(path)) }
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn read_text(path: &Path, client: &Client) -> Result<Option<String>> {
    let text = |bytes| match String::from_utf8(bytes) {
        Ok(text) => Ok(text.trim_start_matches('\u{feff}').to_owned()),
        Err(_) => Err(Error::damaged("this is not UTF-8").in_file(path)),
    };
    client.read_if_there(path)?.map(text).transpose()
}

fn parse_json(text: &str, path: &Path) -> Result<serde_json::Value> {
    serde_json::from_str(text)
        .map_err(|error| Error::damaged(format!("this is not JSON: {error}")).in_file(path))
}

fn read_json(path: &Path, client: &Client) -> Result<Option<serde_json::Value>> {
    read_text(path, client)?.map(|text| parse_json(&text, path)).transpose()
}
