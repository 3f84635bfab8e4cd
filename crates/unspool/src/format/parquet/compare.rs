//! For fuzzing: our decoder against the library's.

use std::sync::Arc;

use super::fetch::ChunkFile;
use super::footer::{Footer, decoded_size};
use super::groups::{Access, RowGroup};
use super::library::Decoder;
use super::part::join;
use crate::column::Column;
use crate::io::Seekable;
use crate::limits::Limits;

/// A small file may rightly hold far more.
const MOST_DECODED: u64 = 1 << 20;

/// Shows `visit` the first rows of each column that we decode: ours, and then the library's.
pub(crate) fn each_column(file: &Seekable, limits: Limits, mut visit: impl FnMut(&Column, &Column)) {
    let Ok(footer) = Footer::read(file, &limits).map(Arc::new) else { return };
    let group = RowGroup::new(footer.clone(), file.clone(), limits, Access::InOrder, 0..u64::MAX);
    for root in (0..footer.leaves.len()).filter(|&root| group.len > 0 && footer.layout(root).is_some()) {
        let (chunks, mut parts) = (footer.chunks(group.index, root), Vec::new());
        if decoded_size(chunks) > MOST_DECODED {
            continue;
        }
        let _the_rows_before_an_error = group.find(root, 0..group.len, &mut parts);
        let fields: Vec<_> = parts.iter().map(|(part, rows)| (&part.fields[0], rows.clone())).collect();
        let file = ChunkFile::new(file.clone(), limits, chunks);
        if !fields.is_empty()
            && let Ok(theirs) =
                Decoder::new(&footer, group.index, root, 0..group.len, file).and_then(|mut it| it.next())
        {
            visit(&join(&fields).good, &theirs.columns[0]);
        }
    }
}
