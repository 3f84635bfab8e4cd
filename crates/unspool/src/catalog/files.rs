//! The files of a dataset, and how each becomes a stream of records.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use super::Catalog;
use crate::error::{Error, Result};
use crate::format::{self, JsonLines, MediaFiles};
use crate::io::impostor::{impostor, is_placeholder};
use crate::io::{
    CheckpointLog, Client, Compression, Input, JsonName, Medium, Naming, Reading, Seekable, Source, Version,
    unsupported,
};
use crate::limits::Limits;
use crate::pack;
use crate::record::{Claim, Format, FormatOptions, Framer, MemberNote, OpenFile};

/// Files looked at for the format, so that many bad ones fail quickly.
const MOST_REFUSED: usize = 16;

pub(crate) struct Files {
    pub sources: Vec<Source>,
    pub format: Arc<dyn Format>,
    /// What it was configured with.
    pub format_options: FormatOptions,
    /// Whether the user named the format, or some file was seen to be in it.
    pub is_known: bool,
    /// Whether the user named it, so that a tar is read as samples whatever it holds.
    pub is_named: bool,
    pub limits: Limits,
    /// It has a shard for each source.
    pub catalog: Catalog,
    /// The folder that relative names start from, which another process needs to find the same files.
    pub base: PathBuf,
    /// The local folders that were opened by name.
    pub folders: Arc<[PathBuf]>,
    /// Where indexes are saved.
    pub cache: Option<PathBuf>,
    /// How the index files of other tools are named, once they have been looked for.
    pub index_naming: OnceLock<Option<Naming>>,
    /// For a partition, the number of its first file in the whole dataset.
    pub first: u64,
}

type FileFramer = (Box<dyn Framer>, Option<Compression>);

impl Files {
    /// The format is that of the first file that has one. A bad file is reported when its turn comes.
    pub fn new(
        catalog: Catalog,
        base: PathBuf,
        spool: bool,
        named: Option<&'static dyn Format>,
        format_options: &FormatOptions,
        limits: Limits,
        client: &Client,
    ) -> Result<Self> {
        let files = catalog.shards.iter().filter(|shard| shard.listed.is_none());
        client.look_up(&files.map(|shard| shard.path.clone()).collect::<Vec<_>>())?;
        let source = |shard: &super::Shard| match &shard.listed {
            Some(listed) => Ok(listed.source(&shard.path, &base)),
            None => Source::new(shard.path.clone(), &base, spool, client),
        };
        let mut sources = catalog.shards.iter().map(source).collect::<Result<Vec<_>>>()?;
        for (source, shard) in sources.iter_mut().zip(&catalog.shards) {
            (source.records, source.entry) = (shard.records, shard.entry.clone());
        }
        let takes =
            |format: &dyn Format| format.option_keys().iter().any(|&key| format_options.contains_key(key));
        let by_options = format::FORMATS.iter().copied().find(|&format| takes(format));
        // Its option and its name together outweigh a likeness, since bare tokens can spell anything.
        let claimed = named.or_else(|| claimant(sources.first()?, Claim::Sure)).or_else(|| {
            by_options.filter(|format| sources.first().is_some_and(|it| format.claims(it) != Claim::None))
        });
        sources.first().filter(|_| claimed.is_none()).map(pack::refuse).transpose()?;
        let detect = |source: &Source| {
            // An empty archive and a file that was never filled in start alike, so they only count last.
            // So does JSON under another name, which may be a server's error in place of a shard.
            let is_sure = |input: &Input, format: &dyn Format| match format.holds_json() {
                true => JsonName::of(super::file_name(&source.path)).is_some(),
                false => input.head().iter().any(|&byte| byte != 0),
            };
            let seen = open(source, None, Reading::Sample)
                .map(|(input, format)| Some((format?, is_sure(&input, format?))));
            Some(seen.transpose()?.ok())
        };
        let seen = || sources.iter().filter_map(detect).take(MOST_REFUSED).flatten();
        let found = claimed
            .or_else(|| by_name(&sources))
            .or_else(|| Some(seen().find(|(_, is_sure)| *is_sure).or_else(|| seen().next())?.0));
        Ok(Self {
            sources,
            format: format::configured(found.or(by_options).unwrap_or(format::FORMATS[0]), format_options)?,
            format_options: format_options.clone(),
            is_known: found.is_some(),
            is_named: named.is_some(),
            limits,
            catalog,
            base,
            folders: Arc::default(),
            cache: None,
            index_naming: OnceLock::new(),
            first: 0,
        })
    }

    pub fn slice(&self, files: Range<usize>) -> Self {
        self.picked(files)
    }

    /// Those with these numbers.
    pub fn picked(&self, files: impl Iterator<Item = usize> + Clone) -> Self {
        Self {
            index_naming: self.index_naming.clone(),
            first: self.first + files.clone().next().unwrap_or(0) as u64,
            catalog: Catalog::of_shards(
                files.clone().map(|file| self.catalog.shards[file].clone()).collect(),
                self.catalog.fields.clone(),
                self.catalog.partition_keys.clone(),
            ),
            sources: files.map(|file| self.sources[file].clone()).collect(),
            base: self.base.clone(),
            folders: self.folders.clone(),
            cache: self.cache.clone(),
            format: self.format.clone(),
            format_options: self.format_options.clone(),
            ..*self
        }
    }

    /// What a saved index must be of. Options can change where records lie, and which fields they have.
    pub fn format_id(&self) -> String {
        let name = self.format.name();
        if let Some(portable) = self.format.portable_options() {
            format!("{name} {:032x}", crate::hash::wide(serde_json::json!(portable).to_string().as_bytes()))
        } else if self.format_options.is_empty() {
            name.to_owned()
        } else {
            format!("{name} {}", serde_json::json!(self.format_options))
        }
    }

    pub fn is_remote(&self) -> bool {
        self.sources.iter().any(Source::is_remote)
    }

    /// The file that an error names.
    pub fn number_of(&self, error: &Error) -> usize {
        self.sources.iter().position(|source| Some(&*source.path) == error.path()).unwrap_or(0)
    }

    /// What the files' notes agree that their members stand for, if we wrote them all.
    pub fn member_note(&self) -> Option<MemberNote> {
        let read = |source| self.format.member_note(open(source, None, Reading::Sample).ok()?.0);
        let (first, later) = self.sources.split_first()?;
        let first = read(first)?;
        Source::prepare(later.iter());
        later.iter().try_fold(first, |all, source| Some(all.merged(read(source)?)))
    }

    /// The records that a file says it has, where that takes no pass. Reading reports any error.
    pub fn stated_count(&self, index: usize) -> Option<u64> {
        let (count, source) = (self.format.stated_count()?, &self.sources[index]);
        let input = (!source.is_pipe()).then(|| source.open(Reading::Sample).ok())??;
        count(self.detect(index, input).ok()?.0, &self.limits).ok()
    }

    /// `None` for an empty file.
    pub fn framer(&self, index: usize, reading: Reading) -> Result<Option<Box<dyn Framer>>> {
        self.unchanged_framer(index, reading, None)
    }

    /// The same, unless the file is no longer as it was `seen`.
    pub fn unchanged_framer(
        &self,
        index: usize,
        reading: Reading,
        seen: Option<Version>,
    ) -> Result<Option<Box<dyn Framer>>> {
        let source = &self.sources[index];
        let input = source.open_unchanged(reading, seen).map_err(|error| error.in_file(&source.path))?;
        let (input, format) = self.detect(index, input)?;
        Ok(format.map(|_| self.frame(index, input)))
    }

    /// For the open file `data`. If that is compressed, its checkpoints go to `log`.
    pub fn recording_framer(
        &self,
        index: usize,
        data: Seekable,
        log: CheckpointLog,
    ) -> Result<Option<FileFramer>> {
        let (input, format) = self.detect(index, Input::of_seekable(data.clone()))?;
        let compression = input.compression();
        let input = compression.map_or(Ok(input), |it| Input::recording(data, it, log))?;
        Ok(format.map(|_| (self.frame(index, input), compression)))
    }

    /// For the open file `data`.
    pub fn framer_of(&self, index: usize, data: Seekable) -> Result<Option<Box<dyn Framer>>> {
        let (input, format) = self.detect(index, Input::of_seekable(data))?;
        Ok(format.map(|_| self.frame(index, input)))
    }

    /// Whether the open file `data` has content, which is not compressed.
    pub fn is_plain(&self, index: usize, data: Seekable) -> Result<bool> {
        let (input, format) = self.detect(index, Input::of_seekable(data))?;
        Ok(format.is_some() && input.compression().is_none())
    }

    /// A pack among the files is refused as one, though a tar would pass for samples.
    fn detect(&self, index: usize, input: Input) -> Result<(Input, Option<&dyn Format>)> {
        let source = &self.sources[index];
        let content =
            if is_placeholder(input.head()) { Ok(Err(input)) } else { self.format.content(input, source) };
        let input = match content.map_err(|error| error.in_file(&source.path))? {
            Ok(content) => return Ok((content, Some(&*self.format))),
            Err(input) => input,
        };
        let found = detect(input, source, self.is_known.then_some(&*self.format));
        if found.as_ref().map_or(true, |(input, _)| !self.is_named && pack::may_start(input.head())) {
            pack::refuse(source)?;
        }
        if matches!(found, Ok((_, None))) {
            self.check_empty(index)?;
        }
        found.map_err(|error| match self.other_format() {
            Some((what, name)) if !self.is_known && error.cause().contains(format::UNSUPPORTED) => error
                .with_remedy(format!(
                    "To read the {what} beside it, give format=\"{name}\" (--format {name})"
                )),
            _ => error,
        })
    }

    /// What was ignored, and is the data of a folder that has no other.
    fn other_format(&self) -> Option<(&'static str, &'static str)> {
        let names = || self.catalog.ignored.iter().map(|path| super::file_name(path));
        let has_lines = names().any(|name| JsonName::of(name) == Some(JsonName::Lines));
        let has_media = || names().any(|name| Medium::of(name).is_some());
        (has_lines.then(|| ("JSON Lines", JsonLines.name())))
            .or_else(|| has_media().then(|| ("images", MediaFiles.name())))
    }

    fn frame(&self, index: usize, input: Input) -> Box<dyn Framer> {
        let file = Arc::new(OpenFile::new(index, Some(&self.sources[index]), input.compression()));
        super::truncation::counted(
            self.format.framer(input, file.clone(), self.limits),
            file,
            self.sources[index].records,
        )
    }
}

fn claimant(source: &Source, claim: Claim) -> Option<&'static dyn Format> {
    format::FORMATS.iter().copied().find(|format| format.claims(source) == claim)
}

/// The format that names suggest, if no content tells one.
fn by_name(sources: &[Source]) -> Option<&'static dyn Format> {
    let first = || sources.iter().take(MOST_REFUSED).filter(|source| !source.is_pipe());
    let likely = claimant(first().next()?, Claim::Likely)?;
    let is_telling = |source: &Source| {
        let Ok(input) = source.open(Reading::Sample) else { return true };
        let head = input.head();
        impostor(head).is_some() || unsupported(&source.path, head).is_some() || format::is_data(input)
    };
    first()
        .find_map(|source| claimant(source, Claim::Sure))
        .or_else(|| (!first().any(is_telling)).then_some(likely))
}

fn open(
    source: &Source,
    expected: Option<&'static dyn Format>,
    reading: Reading,
) -> Result<(Input, Option<&'static dyn Format>)> {
    detect(source.open(reading).map_err(|error| error.in_file(&source.path))?, source, expected)
}

fn detect<'a>(
    input: Input,
    source: &Source,
    expected: Option<&'a dyn Format>,
) -> Result<(Input, Option<&'a dyn Format>)> {
    let unsupported = unsupported(&source.path, input.head()).filter(|_| !input.head().is_empty());
    let found = format::detect(input, expected);
    // A likeness to one of our formats is chance, unless the other files are in that one.
    let is_sure = |(input, format): &(Input, Option<&dyn Format>)| {
        expected.is_some() || format.is_some_and(|it| it.recognise(input.head()))
    };
    match unsupported.filter(|_| !found.as_ref().is_ok_and(is_sure)) {
        Some(refusal) => Err(refusal.in_file(&source.path)),
        None => found.map_err(|error| error.in_file(&source.path).at(0, 0, false)),
    }
}
