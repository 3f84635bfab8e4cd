//! The records of a folder: columns in memory, some of which name files.

use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use arrow_schema::SchemaRef;

use crate::buffer::Buffer;
use crate::column::{Column, Data, row_span};
use crate::error::{Error, ErrorKind, Partial, Result};
use crate::io::impostor::{impostor, is_failed_download};
use crate::io::{Client, Medium, ReadAt, Seekable, is_url};
use crate::limits::Limits;
use crate::payload::arrow::{Decoded, Fields};
use crate::schema::FieldSurvey;

pub(super) const MAGIC: &[u8; 16] = b"\0\xffunspool files\0";
const HEAD: u64 = 24;
/// Bytes that show a Git LFS pointer or an error page.
const PLACEHOLDER_HEAD: usize = 64;

/// What a column of the schema is made from.
pub(crate) enum Cells {
    Values(Arc<Decoded>),
    /// Paths within the root, perhaps in lists. The column has the content of those files.
    Files(Arc<Decoded>, Option<Medium>),
    /// Such paths. The column has them without their extensions.
    Keys(Arc<Decoded>),
}

pub(crate) struct FileTable {
    /// Absolute, or a URL.
    root: PathBuf,
    client: Client,
    pub(super) fields: Fields,
    /// For each of its roots.
    pub(super) cells: Vec<Cells>,
    pub(super) bounds: Vec<u64>,
    /// Of the files' names, sizes and classes, which are the same in any copy of the folder.
    pub digest: u64,
    /// What a sample of each column's files shows.
    pub(super) sampled: OnceLock<Vec<FieldSurvey>>,
}

impl FileTable {
    /// `cells` makes those of a root of the schema. `sizes` has the bytes of each record's files.
    pub fn new(
        (root, client): (PathBuf, &Client),
        schema: &SchemaRef,
        cells: impl FnMut(&crate::payload::arrow::Root) -> Result<Cells>,
        sizes: impl Iterator<Item = u64>,
        digest: u64,
    ) -> Result<Self> {
        let fields = Fields::of(schema)?;
        let cells = fields.roots.iter().map(cells).collect::<Result<_>>()?;
        let ends = sizes.scan(HEAD, |end, size| {
            *end += size.max(1);
            Some(*end)
        });
        let bounds = [HEAD].into_iter().chain(ends).collect();
        Ok(Self { root, client: client.clone(), fields, cells, bounds, digest, sampled: OnceLock::new() })
    }

    pub(super) fn len(&self) -> usize {
        self.bounds.len() - 1
    }

    /// As a data file, which has the size of all records.
    pub fn as_file(self: &Arc<Self>) -> Seekable {
        Seekable::new(self.clone(), self.bounds[self.len()])
    }

    pub(super) fn is_remote(&self) -> bool {
        is_url(&self.root)
    }

    /// The first file of a record.
    pub(super) fn name(&self, row: usize) -> Option<&str> {
        let keys = |cells: &'_ Cells| matches!(cells, Cells::Keys(_));
        let Some(Cells::Keys(names)) = self.cells.iter().find(|it| keys(it)) else { return None };
        let Data::Strings { values, offsets, .. } = &names.columns[0].data else { return None };
        str::from_utf8(&values[row_span(offsets, row)]).ok().filter(|name| !name.is_empty())
    }

    /// The content of the files that `names` has, in the same layout.
    pub(super) fn read(&self, names: Column, limits: &Limits) -> Partial<Column> {
        if matches!(names.data, Data::List { .. }) {
            return names.map_items(|names, _| self.read(names, limits));
        }
        let path = |name: &[u8]| (!name.is_empty()).then(|| self.root.join(OsStr::from_bytes(name)));
        let paths: Vec<_> = names.each_string().map(path).collect();
        let (mut values, mut offsets) = (Buffer::default(), vec![0]);
        let mut fetch = || {
            let mut fetched = match self.is_remote() {
                true => Some(self.client.fetch_listed(paths.iter().flatten(), limits)?.into_iter()),
                false => None,
            };
            paths.iter().zip(names.each_string()).try_for_each(|(path, name)| {
                let start = values.len();
                let read = match (path, &mut fetched) {
                    (None, _) => Ok(()),
                    (Some(_), Some(all)) => {
                        all.next().into_iter().try_for_each(|it| it.map(|it| values.extend(&it)))
                    }
                    (Some(path), None) => read_local(path, limits, &mut values),
                };
                let read = read.and_then(|()| check_content(name, &values[start..]));
                read.map(|()| offsets.push(values.len() as i64)).map_err(|error| blame(error, name))
            })
        };
        let error = fetch().err();
        let mut good = Column::strings(false, values, offsets).with_missing(names.missing);
        good.truncate(usize::MAX);
        Partial { good, error }
    }
}

fn read_local(path: &PathBuf, limits: &Limits, out: &mut Buffer) -> Result<()> {
    let mut file = File::open(path)?;
    let size = file.metadata()?.len();
    limits.check_value(size)?;
    Ok(file.read_exact(out.try_reserve(size as usize)?.append(size as usize))?)
}

/// What a failed download leaves must pass neither for a missing value nor for bytes.
fn check_content(name: &[u8], content: &[u8]) -> Result<()> {
    if str::from_utf8(name).ok().and_then(Medium::of).is_none() {
        return Ok(());
    }
    let head = &content[..content.len().min(PLACEHOLDER_HEAD)];
    match impostor(head).filter(|_| is_failed_download(head)) {
        _ if head.is_empty() => Err(Error::damaged("this file is empty")),
        Some((what, remedy)) => Err(Error::corrupt(format!("this is {what}")).remedy(remedy)),
        None => Ok(()),
    }
}

/// A file that is not there is damage to the dataset, which can be skipped.
fn blame(error: Error, name: &[u8]) -> Error {
    let name = String::from_utf8_lossy(name);
    match error.kind() {
        ErrorKind::NotFound => Error::corrupt(format!("the folder has no file {name:?}"))
            .remedy("Copy it there, or leave its record out with on_error=\"skip\" (--on-error skip)"),
        _ => error.within(format!("{name:?}")),
    }
}

/// Only the start says anything. It tells the format, and this listing from others.
impl ReadAt for FileTable {
    fn read_some(&self, out: &mut [u8], offset: u64) -> Result<usize> {
        let head = [&MAGIC[..], &self.digest.to_le_bytes()].concat();
        out.fill(0);
        out.iter_mut().zip(head.iter().skip(offset as usize)).for_each(|(out, byte)| *out = *byte);
        Ok(out.len())
    }
}
