//! What slovnet and navec packs share: a tar with `meta.json`, and members that are named by what they hold.

use std::collections::{HashMap, HashSet};
use std::io::Write;
use std::ops::Range;

use serde_json::Value as Json;

use super::file::PackFile;
use super::save::Output;
use super::tensor::{Tensor, TensorData};
use super::{MOST_TEXT, Pack, PackFormat, cannot_hold, check_size, json_text, navec, slovnet, words};
use crate::buffer::Buffer;
use crate::codec::document_json;
use crate::column::Document;
use crate::error::{Error, Result};
use crate::io::Input;
use crate::io::tar::Walker;

const META: &str = "meta.json";
const PROTOCOL: f64 = 1.0;
/// A larger `meta.json` is not looked into to tell a pack from a dataset.
const MOST_META: u64 = 1 << 20;
/// What an unrelated member counts for at least, so that small ones end the search too.
const LEAST_COST: u64 = 16 << 10;

/// `None` for the attribute files that macOS adds.
fn member_name(stored: &[u8]) -> Option<String> {
    let name = String::from_utf8_lossy(stored.strip_prefix(b"./").unwrap_or(stored));
    (!name.rsplit('/').next()?.starts_with("._")).then(|| name.into_owned())
}

fn vocab_name(member: &str) -> Option<&str> {
    member.strip_prefix("vocabs/")?.strip_suffix(".gz").filter(|name| is_plain(name))
}

fn is_plain(name: &str) -> bool {
    !name.is_empty() && !name.contains(['/', '\0']) && !name.starts_with("._")
}

/// The members that only a pack has.
fn is_part(name: &str) -> bool {
    name == navec::VOCAB || vocab_name(name).is_some() || slovnet::is_array(name)
}

pub(super) fn may_start(header: &[u8]) -> bool {
    let name = header[..100].split(|&byte| byte == 0).next().and_then(member_name).unwrap_or_default();
    is_part(&name) || [META, slovnet::MODEL, navec::VECTORS].contains(&&*name)
}

pub(super) enum TarContent {
    Pack(PackFormat),
    /// What there is of it could be a pack's.
    Damaged,
    Other,
}

/// Neither format has a magic number, and a dataset may well have a sample named `meta` or `model`.
/// So it takes a protocol, the main member, and either one more of a pack's or none that is unrelated.
pub(super) fn classify(input: Input, most_unrelated: u64) -> TarContent {
    let (mut walker, mut unrelated) = (Walker::new(input), 0);
    let (mut format, mut has_protocol, mut has_part) = (None, false, false);
    while let Ok(Some(entry)) = walker.next() {
        match member_name(&entry.name).as_deref() {
            None => {}
            Some(META) if entry.size <= MOST_META => {
                let mut text = Buffer::default();
                has_protocol = walker.read_data(entry.size, &mut text).is_ok()
                    && parse(&String::from_utf8_lossy(&text))
                        .is_ok_and(|meta| meta.get("protocol").is_some());
            }
            Some(slovnet::MODEL) => format = Some(PackFormat::Slovnet),
            Some(navec::VECTORS) => format = format.or(Some(PackFormat::Navec)),
            Some(name) if is_part(name) => has_part = true,
            Some(_) => unrelated += entry.size.max(LEAST_COST),
        }
        if unrelated > most_unrelated || (has_protocol && has_part && format.is_some()) {
            break;
        }
    }
    match format {
        Some(format) if has_protocol && (has_part || unrelated == 0) => TarContent::Pack(format),
        _ if unrelated == 0 || (has_part && format.is_some()) => TarContent::Damaged,
        _ => TarContent::Other,
    }
}

/// Python's `NaN` and `Infinity` become strings.
pub(super) fn parse(text: &str) -> Result<Json> {
    serde_json::from_str(&document_json(Document::Json, text.as_bytes()))
        .map_err(|error| Error::corrupt(format!("the value is not JSON: {error}")))
}

fn check_protocol(meta: &Json) -> Result<()> {
    match meta.get("protocol") {
        Some(found) if found.as_f64() == Some(PROTOCOL) => Ok(()),
        found => {
            let found = found.map_or("none".to_owned(), Json::to_string);
            Err(Error::format(format!("expected protocol {PROTOCOL}, found {found}")).in_field(META))
        }
    }
}

/// Of two members with one name, the last counts.
pub(super) struct Members<'a> {
    pub file: &'a PackFile,
    ranges: HashMap<String, Range<u64>>,
    /// Those that the format has taken.
    taken: HashSet<String>,
}

impl Members<'_> {
    pub fn take(&mut self, name: &str) -> Result<Range<u64>> {
        self.taken.insert(name.to_owned());
        self.ranges
            .get(name)
            .cloned()
            .ok_or_else(|| Error::damaged(format!("the member {name:?} is missing")))
    }

    pub fn load<T>(&mut self, name: &str, decode: impl FnOnce(Vec<u8>) -> Result<T>) -> Result<T> {
        let range = self.take(name)?;
        check_size(range.end - range.start, MOST_TEXT, "bytes in a document or word list")
            .and_then(|()| decode(self.file.read(range)?))
            .map_err(|error| error.in_field(name))
    }

    pub fn document(&mut self, name: &str) -> Result<String> {
        self.load(name, |bytes| json_text(&bytes))
    }
}

pub(super) fn read(file: &PackFile) -> Result<Pack<'static>> {
    let (mut walker, mut ranges, mut end) = (Walker::new(file.input()), HashMap::new(), 0);
    while let Some(entry) = walker.next()? {
        end = (entry.data + entry.size).next_multiple_of(512);
        let Some(name) = member_name(&entry.name) else { continue };
        let range = match entry.link {
            Some(target) => member_name(&target).and_then(|target| ranges.get(&target).cloned()),
            None => Some(entry.data..entry.data + entry.size),
        };
        ranges.extend(range.map(|range| (name, range)));
    }
    if let Some(gap) = walker.gap {
        return Err(gap.error);
    }
    if end >= file.size() {
        // Nothing else shows that a word list is gone.
        return Err(Error::damaged("the file is truncated: the tar archive has no end mark"));
    }
    let read_own = match () {
        () if ranges.contains_key(slovnet::MODEL) => slovnet::read,
        () if ranges.contains_key(navec::VECTORS) => navec::read,
        () => {
            return Err(Error::format(
                "this tar archive has neither model.json nor pq.bin, so it is no pack",
            )
            .remedy("Open a dataset with unspool.open"));
        }
    };
    let mut members = Members { file, ranges, taken: HashSet::new() };
    let meta = members.document(META)?;
    check_protocol(&parse(&meta)?)?;
    let mut pack = read_own(&mut members)?;
    pack.documents.insert(0, ("meta".to_owned(), meta));

    let mut rest: Vec<_> =
        members.ranges.clone().into_iter().filter(|(name, _)| !members.taken.contains(name)).collect();
    rest.sort_by_key(|(name, range)| (range.start, name.clone()));
    for (name, range) in rest {
        let is_navec_own = |vocab: &&str| pack.format == Some(PackFormat::Navec) && *vocab == navec::WORDS;
        if let Some(vocab) = vocab_name(&name).filter(|vocab| !is_navec_own(vocab)) {
            let words = members.load(&name, |stored| words::split(&words::gunzip(stored)?))?;
            pack.vocabs.push((vocab.to_owned(), words));
        } else if let Some(stem) = name.strip_suffix(".json").filter(|stem| is_plain(stem))
            && let Ok(text) = members.document(&name)
        {
            pack.documents.push((stem.to_owned(), text));
        } else {
            pack.others.push(Tensor::opaque(
                &name,
                range.end - range.start,
                TensorData::File(file.clone(), range.start),
            )?);
        }
    }
    Ok(pack)
}

/// Writes members that say nothing of when, where or by whom.
pub(super) struct Writer<'a, 'b> {
    tar: tar::Builder<&'a mut Output<'b>>,
    format: PackFormat,
    written: HashSet<String>,
}

impl<'a, 'b> Writer<'a, 'b> {
    /// Writes the documents, `meta.json` first.
    pub fn start(pack: &Pack<'_>, format: PackFormat, out: &'a mut Output<'b>) -> Result<Self> {
        let needed = || {
            Error::schema(format!("a {format} pack needs a document \"meta\" with a string as its id"))
                .remedy("Set it like {\"id\": \"my_model\", \"protocol\": 1}")
        };
        let text = pack.document("meta").ok_or_else(needed)?;
        let meta = parse(text)?;
        meta["id"].as_str().ok_or_else(needed)?;
        check_protocol(&meta)?;
        let mut writer = Self { tar: tar::Builder::new(out), format, written: HashSet::new() };
        let text = if format == PackFormat::Navec { &navec::ascii(text) } else { text };
        writer.add_bytes(META, text.as_bytes())?;
        for (name, text) in pack.documents.iter().filter(|document| document.0 != "meta") {
            writer.check_name(name)?;
            writer.add_bytes(&format!("{name}.json"), text.as_bytes())?;
        }
        Ok(writer)
    }

    pub fn add(&mut self, name: &str, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
        let mut header = tar::Header::new_gnu();
        header.set_entry_type(tar::EntryType::Regular);
        header.set_mode(0o644);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(0);
        let mut member =
            self.tar.append_writer(&mut header, name).map_err(|error| Error::from(error).in_field(name))?;
        write(&mut member)?;
        self.written.insert(name.to_owned());
        Ok(member.finish()?)
    }

    pub fn add_bytes(&mut self, name: &str, bytes: &[u8]) -> Result<()> {
        self.add(name, |out| Ok(out.write_all(bytes)?))
    }

    /// Writes these word lists, and the other members whose names are still free.
    pub fn finish<'v>(
        mut self,
        vocabs: impl Iterator<Item = &'v (String, Vec<String>)>,
        others: &[Tensor<'_>],
    ) -> Result<()> {
        for (name, words) in vocabs {
            self.check_name(name)?;
            self.add_bytes(&format!("vocabs/{name}.gz"), &words::gzip(&words::join(name, words)?)?)?;
        }
        for other in others {
            // The tar library drops such parts, after which the name may be a tensor's.
            if other.name.split('/').any(|part| matches!(part, "" | ".")) {
                return Err(cannot_hold(self.format, "a member with this name", &other.name)
                    .remedy("Save as safetensors, or make the archive without that member"));
            }
            if !self.written.contains(&other.name) {
                self.add(&other.name, |out| other.write(out))?;
            }
        }
        // By the rule of `classify`, it would open as a dataset.
        if !self.written.iter().any(|name| is_part(name))
            && let Some(name) =
                self.written.iter().filter(|name| ![META, slovnet::MODEL].contains(&name.as_str())).min()
        {
            return Err(cannot_hold(
                self.format,
                "a further member while it has no tensor or word list",
                name,
            )
            .remedy("Save as safetensors, or leave that member out"));
        }
        Ok(self.tar.finish()?)
    }

    fn check_name(&self, name: &str) -> Result<()> {
        if is_plain(name) {
            return Ok(());
        }
        Err(cannot_hold(self.format, "this name, which becomes that of a member", name)
            .remedy("Give it a plain file name"))
    }
}
