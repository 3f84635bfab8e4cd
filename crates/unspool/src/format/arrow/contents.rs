//! What a file says before its rows are read: its schema, and where its messages lie.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::SystemTime;

use super::dictionaries::{Dictionaries, Encodings};
use super::messages::{Kind, MOST_METADATA, Messages};
use super::{FEATHER_1, MAGIC};
use crate::error::{Error, Result};
use crate::io::{Input, Seekable};
use crate::limits::Limits;
use crate::panics::contained;
use crate::payload::arrow::Fields;

/// The footer's size and the magic.
const TRAILER: u64 = 10;
/// For the end mark and padding, between the last message and the footer.
const MOST_GAP: u64 = 128;

pub(super) struct FileSchema {
    pub fields: Fields,
    pub encodings: Encodings,
}

impl FileSchema {
    fn new(stored: Option<arrow_ipc::Schema<'_>>, limits: &Limits) -> Result<Arc<Self>> {
        let stored = stored.ok_or_else(|| Error::damaged("there is no schema at the start"))?;
        if !stored.endianness().equals_to_target_endianness() {
            return Err(Error::format("the data is big-endian, which is not supported")
                .remedy("Read it with pyarrow, which swaps the bytes, and write it again"));
        }
        let unreadable = |cause: String| Error::damaged(format!("the schema cannot be read: {cause}"));
        let read = || {
            let arrow =
                arrow_ipc::convert::try_fb_to_schema(stored).map_err(|it| unreadable(it.to_string()))?;
            limits.check_fields(arrow.fields().len())?;
            Ok(Arc::new(Self { encodings: Encodings::of(&arrow), fields: Fields::of(&Arc::new(arrow))? }))
        };
        contained(read).unwrap_or_else(|| Err(unreadable("it has an impossible type".to_owned())))
    }
}

pub(super) struct Contents {
    pub schema: Arc<FileSchema>,
    listed: Option<Arc<[u64]>>,
    /// The place of the message after the schema.
    first: u64,
    places: OnceLock<Places>,
    /// So that the blocks of a shuffle keep a file open once, and have its dictionaries once.
    open: Mutex<Weak<Seekable>>,
    dictionaries: Mutex<(usize, Weak<Dictionaries>)>,
}

/// The messages of a file, as far as they can be read.
#[derive(Default)]
struct Places {
    /// The first record and the place of each record batch, and how many dictionaries come before it.
    batches: Vec<(u64, u64, usize)>,
    /// The place and the id of each, and whether it adds to the one before.
    dictionaries: Vec<(u64, i64, bool)>,
}

impl Contents {
    /// The messages go on after the schema.
    pub fn read(input: Input, limits: &Limits) -> Result<(Arc<Self>, Messages)> {
        if input.head().starts_with(FEATHER_1) {
            return Err(Error::format("this is Feather 1, which is not supported")
                .remedy("Read it with pyarrow.feather, and write it again"));
        }
        let (mut messages, schema);
        if input.head().get(1..6) == MAGIC.get(1..) {
            let file = Arc::new(input.into_seekable()?);
            let (stated, listed) = footer(&file, limits)?;
            (messages, schema) = (Messages::of_file(file), stated);
            messages.listed = Some(listed);
        } else {
            messages = match input.seekable() {
                Some(file) => Messages::of_file(Arc::new(file.clone())),
                None => Messages::of_pipe(input),
            };
            let first = messages.next()?;
            let metadata = first.as_ref().map(|it| it.metadata()).transpose()?;
            schema = FileSchema::new(metadata.and_then(|it| it.header_as_schema()), limits)?;
        }
        let (listed, first) = (messages.listed.clone(), messages.place());
        let (places, open, dictionaries) = Default::default();
        Ok((Arc::new(Self { schema, listed, first, places, open, dictionaries }), messages))
    }

    fn messages(&self, file: &Seekable) -> Messages {
        let mut file = Arc::new(file.clone());
        if let (None, Ok(mut open)) = (file.remote(), self.open.try_lock()) {
            file = open.upgrade().unwrap_or(file);
            *open = Arc::downgrade(&file);
        }
        let mut messages = Messages::of_file(file);
        messages.listed = self.listed.clone();
        messages.seek(self.first);
        messages
    }

    /// The place of the record batch at this offset, if it can be read with no earlier message.
    pub fn place_of(&self, offset: u64) -> Option<u64> {
        let place = self
            .listed
            .as_ref()
            .map_or(Some(offset), |all| all.binary_search(&offset).ok().map(|it| it as u64));
        place.filter(|_| self.schema.encodings.is_empty())
    }

    /// Moves to the record batch that has a record, or to an earlier one. Gives its first record and its dictionaries.
    pub fn seek(
        &self,
        messages: &mut Messages,
        record: u64,
        limits: &Limits,
    ) -> Result<(u64, Arc<Dictionaries>)> {
        let places = match self.places.get() {
            Some(places) => places,
            None => {
                let walked = Places::walk(messages)?;
                self.places.get_or_init(|| walked)
            }
        };
        let before = &places.batches[..places.batches.partition_point(|it| it.0 <= record)];
        let (first_record, place, count) = before.last().copied().unwrap_or((0, self.first, 0));
        let shared =
            self.dictionaries.try_lock().ok().filter(|it| it.0 == count).and_then(|it| it.1.upgrade());
        let dictionaries = match shared {
            Some(shared) => shared,
            None => Arc::new(self.replay(&places.dictionaries[..count], messages, limits)?),
        };
        if let Ok(mut shared) = self.dictionaries.try_lock() {
            *shared = (count, Arc::downgrade(&dictionaries));
        }
        messages.seek(place);
        Ok((first_record, dictionaries))
    }

    fn replay(
        &self,
        all: &[(u64, i64, bool)],
        messages: &mut Messages,
        limits: &Limits,
    ) -> Result<Dictionaries> {
        let last_whole: HashMap<i64, u64> = all.iter().filter(|it| !it.2).map(|it| (it.1, it.0)).collect();
        let mut dictionaries = Dictionaries::default();
        for &(place, id, _) in all {
            if self.schema.encodings.are_nested || last_whole.get(&id).is_none_or(|&last| last <= place) {
                messages.seek(place);
                let Some(message) = messages.next()? else { break };
                dictionaries.read(&message, messages, &self.schema.encodings, limits)?;
            }
        }
        Ok(dictionaries)
    }
}

impl Places {
    /// Damage ends it, and is reported to the reader who gets that far.
    fn walk(messages: &mut Messages) -> Result<Self> {
        let (mut places, mut records) = (Self::default(), 0u64);
        loop {
            let message = match messages.next() {
                Ok(Some(message)) => message,
                Err(error) if error.kind() == crate::error::ErrorKind::Io => return Err(error),
                _ => return Ok(places),
            };
            match message.kind {
                Kind::Dictionary { id, is_delta } => places.dictionaries.push((message.place, id, is_delta)),
                Kind::Batch { len } => {
                    places.batches.push((records, message.place, places.dictionaries.len()));
                    records = records.saturating_add(len);
                }
                Kind::Schema => {}
            }
        }
    }
}

/// The schema, and the offsets of all dictionaries and then of the record batches.
fn footer(file: &Seekable, limits: &Limits) -> Result<(Arc<FileSchema>, Arc<[u64]>)> {
    let mut trailer = [0; TRAILER as usize];
    if file.size >= 2 * TRAILER {
        file.read_at(&mut trailer, file.size - TRAILER)?;
    }
    if !trailer.ends_with(MAGIC) {
        return Err(Error::damaged(
            "the file is truncated, or other bytes follow it: it does not end in a footer",
        ));
    }
    let size = u64::from(bytemuck::pod_read_unaligned::<u32>(&trailer[..4]));
    let Some(start) = (file.size - TRAILER).checked_sub(size).filter(|_| size <= MOST_METADATA) else {
        return Err(Error::damaged(format!("the footer claims {size} bytes")));
    };
    let mut bytes = vec![0; size as usize];
    file.read_at(&mut bytes, start)?;
    let footer =
        arrow_ipc::root_as_footer(&bytes).map_err(|_| Error::damaged("the footer cannot be read"))?;
    let blocks = || footer.dictionaries().into_iter().chain(footer.recordBatches()).flatten();
    let end = |it: &arrow_ipc::Block| {
        it.offset().saturating_add(it.metaDataLength().into()).saturating_add(it.bodyLength())
    };
    // With no other message, only the schema comes before the footer, which repeats it.
    let last = blocks().map(|it| end(it) as u64).max().unwrap_or(start.min(size + MOST_GAP));
    if last > start || blocks().any(|it| it.offset() <= 0) {
        return Err(Error::damaged("the footer lists messages outside the file"));
    }
    if start - last > MOST_GAP {
        return Err(Error::corrupt(format!("the footer lists nothing from byte {last} to byte {start}"))
            .remedy("Arrow files cannot be joined end to end: keep each apart"));
    }
    Ok((FileSchema::new(footer.schema(), limits)?, blocks().map(|it| it.offset() as u64).collect()))
}

/// A file's size, and its time or its ETag.
type Version = (u64, Option<SystemTime>, Option<String>);

/// The contents of the files that are read by position, each of which is opened many times.
#[derive(Default)]
pub(super) struct Cache {
    /// No lock here is waited for, since after a `fork` it may belong to a thread that does not exist.
    files: Mutex<HashMap<PathBuf, (Version, Arc<Contents>)>>,
}

impl Cache {
    /// As [`Contents::read`].
    pub fn open(&self, input: Input, path: &Path, limits: &Limits) -> Result<(Arc<Contents>, Messages)> {
        let Some(file) = input.seekable().cloned() else { return Contents::read(input, limits) };
        let version = (file.size, file.modified(), file.remote().map(|view| view.version().to_owned()));
        let known = self.files.try_lock().ok().and_then(|files| files.get(path).cloned());
        let contents = match known.filter(|known| known.0 == version) {
            Some((_, contents)) => contents,
            None => {
                let (mut contents, _) = Contents::read(input, limits)?;
                if let Ok(mut files) = self.files.try_lock() {
                    let other = files.values().next().map(|it| &it.1.schema);
                    if let (Some(other), Some(own)) = (other, Arc::get_mut(&mut contents))
                        && other.fields.schema == own.schema.fields.schema
                        && own.schema.encodings.is_empty()
                    {
                        own.schema = other.clone();
                    }
                    files.insert(path.to_owned(), (version, contents.clone()));
                }
                contents
            }
        };
        let messages = contents.messages(&file);
        Ok((contents, messages))
    }
}
