//! Files of which a row has only the path, as Hugging Face allows.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::allowance;
use crate::buffer::Buffer;
use crate::column::{Column, Data, mark, row_span};
use crate::error::{Error, Partial, Result};
use crate::io::is_url;
use crate::record::ParseRequest;

/// `files` with the content of those that have only a path. `source` gives the file that a row is of.
pub(super) fn filled<'a>(
    mut files: Column,
    paths: &Column,
    source: &dyn Fn(usize) -> Option<&'a Path>,
    request: &ParseRequest,
) -> Partial<Column> {
    files.truncate(paths.len);
    let (names, ends) = match &paths.data {
        _ if !files.leaf().any_missing() => return Partial::whole(files),
        Data::List { items, .. } if matches!(files.data, Data::List { .. }) => {
            return files.map_items(|files, offsets| {
                let row = |item: usize| offsets[1..].partition_point(|&end| end as usize <= item);
                filled(files, items, &|item| source(row(item)), request)
            });
        }
        Data::Strings { values, offsets, .. } => (values, offsets),
        _ => return Partial::whole(files),
    };
    let is_linked = |row: usize| files.is_missing(row) && !row_span(ends, row).is_empty();
    if !matches!(files.data, Data::Strings { .. }) || !(0..files.len).any(is_linked) {
        return Partial::whole(files);
    }
    let (mut values, mut offsets, mut missing) = (Buffer::default(), vec![0], Vec::new());
    let outcome = files.each_string().enumerate().try_for_each(|(row, stored)| {
        if is_linked(row) {
            read(&String::from_utf8_lossy(&names[row_span(ends, row)]), source(row), request, &mut values)?;
        } else if files.is_missing(row) {
            mark(&mut missing, row);
        }
        values.extend(stored);
        offsets.push(values.len() as i64);
        Ok(())
    });
    let mut good = Column::strings(false, values, offsets).with_missing(missing);
    good.truncate(usize::MAX);
    Partial { good, error: outcome.err() }
}

/// The path comes from the data, so it must not lead out of the dataset's folder, not even by a link.
fn read(name: &str, source: Option<&Path>, request: &ParseRequest, out: &mut Buffer) -> Result<()> {
    let local = source.filter(|it| !is_url(it) && *it != Path::new("-")).map(|it| request.base.join(it));
    // A pipe lies in no folder.
    let local = local.filter(|it| it.is_file());
    let own = local.as_deref().and_then(Path::parent).and_then(|folder| folder.canonicalize().ok());
    let opened = request.folders.iter().filter_map(|folder| request.base.join(folder).canonicalize().ok());
    let opened = opened.filter(|folder| own.as_ref().is_some_and(|own| own.starts_with(folder)));
    let folders: Vec<_> = own.iter().cloned().chain(opened).collect();
    let mut found = folders.iter().filter_map(|folder| folder.join(name).canonicalize().ok());
    let is_within = |path: &Path| folders.iter().any(|folder| path.starts_with(folder));
    let Some(path) = found.find(|path| is_within(path) && path.is_file()) else {
        let cause =
            format!("the row has only the path {name:?}, which is no file in the dataset's local folder");
        return Err(Error::corrupt(cause).remedy(
            "Open a folder that holds both, save the dataset with its files embedded, or leave this field out",
        ));
    };
    let mut file = File::open(path)?;
    let size = file.metadata()?.len();
    request.limits.check_value(size)?;
    allowance::take(size as usize)?;
    Ok(file.read_exact(out.try_reserve(size as usize)?.append(size as usize))?)
}
