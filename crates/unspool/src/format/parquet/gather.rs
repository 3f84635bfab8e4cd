//! The rows of any runs, copied from their row groups column by column.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::cursor::Parts;
use super::fetch::holding;
use super::groups::{Access, RowGroup};
use super::packed::Packed;
use super::page::Scratch;
use super::part::join;
use crate::column::Column;
use crate::error::Partial;
use crate::payload::arrow::Columnar;
use crate::record::Run;

type Rows<'a> = (&'a RowGroup, Range<usize>);

/// Runs shorter than this on average are those of a shuffle.
const SCATTERED_BELOW: usize = 4;

pub(super) fn gather(runs: &[Run], places: &[(usize, usize)]) -> Vec<Partial<Option<Column>>> {
    let mut runs: Vec<Rows<'_>> =
        runs.iter().map(RowGroup::of).filter(|(_, rows)| !rows.is_empty()).collect();
    runs.dedup_by(|next, run| {
        let follows = std::ptr::eq(next.0, run.0) && next.1.start == run.1.end;
        run.1.end = if follows { next.1.end } else { run.1.end };
        follows
    });
    let mut roots: Vec<usize> = places.iter().map(|place| place.0).collect();
    roots.sort_unstable();
    roots.dedup();
    let len: usize = runs.iter().map(|(_, rows)| rows.len()).sum();
    let packs =
        len < SCATTERED_BELOW * runs.len() && runs.iter().all(|(group, _)| group.access == Access::Held);
    let mut undone: Vec<Rows<'_>> =
        runs.iter().filter(|(group, _)| group.packed.get().is_none()).cloned().collect();
    undone.sort_unstable_by_key(|(group, rows)| {
        (Arc::as_ptr(&group.footer), group.index, std::ptr::from_ref(*group), usize::MAX - rows.end)
    });
    undone.dedup_by(|next, run| std::ptr::eq(next.0, run.0));
    if !roots.is_empty() {
        fetch(&undone, &roots);
        if packs { pack(&undone, &roots) } else { decode(&undone, &roots) }
    }

    let packed: Option<Vec<_>> =
        runs.iter().map(|(group, rows)| Some((group.packed.get()?, rows.clone()))).collect();
    let unpacked = Packed::columns(&packed.unwrap_or_default());
    let mut unpacked: Vec<_> = unpacked.into_iter().map(|(root, column)| (root, Some(column))).collect();
    let (mut found, mut parts, mut error, mut scratch) = (None, Parts::new(), None, Scratch::default());
    let mut column = |&(root, nth): &(usize, usize)| {
        if let Ok(at) = unpacked.binary_search_by_key(&root, |it| it.0)
            && let Some(column) = unpacked[at].1.take()
        {
            return Partial::whole(Some(column));
        }
        if let [(group, rows)] = &runs[..]
            && let Some(column) = group.paged(root).and_then(|it| it.column(group, rows, &mut scratch))
        {
            return Partial::whole(Some(column));
        }
        if found.replace(root) != Some(root) {
            parts.clear();
            error = runs.iter().find_map(|(group, rows)| group.find(root, rows.clone(), &mut parts).err());
        }
        let fields: Vec<_> = parts.iter().map(|(part, rows)| (&part.fields[nth], rows.clone())).collect();
        Partial { good: fields, error: error.clone() }
            .then(|fields| if fields.is_empty() { Partial::whole(None) } else { join(&fields).map(Some) })
    };
    // A column that another thread is at comes last, so that threads with neighbouring rows share the work.
    let is_ready = |root: usize| {
        runs.iter().all(|(group, rows)| group.paged(root).is_none_or(|it| it.try_decode(group, rows)))
    };
    let is_scan = runs.first().is_some_and(|(group, _)| group.access == Access::InOrder);
    let ready: Vec<_> = places.iter().map(|it| (!is_scan || is_ready(it.0)).then(|| column(it))).collect();
    let columns: Vec<_> =
        ready.into_iter().zip(places).map(|(ready, place)| ready.unwrap_or_else(|| column(place))).collect();
    // After an error, such as a lack of memory, the same rows are asked for again.
    let is_retried =
        columns.iter().any(|it| it.error.as_ref().is_some_and(|error| error.outgrew_allowance()));
    for (group, rows) in runs.iter().filter(|(group, _)| !is_retried && group.access != Access::Held) {
        roots.iter().for_each(|&root| group.release(root, rows.clone()));
    }
    columns
}

/// Starts on the chunks of remote files together, so that neighbours share a request.
fn fetch(groups: &[Rows<'_>], roots: &[usize]) {
    for groups in groups.chunk_by(|one, next| Arc::ptr_eq(&one.0.footer, &next.0.footer)) {
        let file = &groups[0].0.file;
        if file.remote().is_some() {
            // Another thread must not find these unopened, or it would fetch them too. All lock in one order.
            let _locks: Vec<_> = groups.iter().map(|(group, _)| group.opening.lock()).collect();
            let all = groups.iter().flat_map(|(group, _)| roots.iter().map(move |&root| (*group, root)));
            let new: Vec<_> = all.filter(|(group, root)| group.cursor(*root).is_unopened()).collect();
            let file =
                holding(file, new.iter().flat_map(|(group, root)| group.footer.chunks(group.index, *root)));
            new.iter().for_each(|(group, root)| group.cursor(*root).open_with(group, &file, roots.len()));
        }
    }
}

/// Does first what no other thread is doing, so that threads with neighbouring rows share the work.
fn decode(groups: &[Rows<'_>], roots: &[usize]) {
    let all = groups
        .iter()
        .flat_map(|(group, rows)| roots.iter().map(|&root| (*group, root, group.needed_for(rows))))
        .filter(|(group, root, _)| group.paged(*root).is_none());
    let is_left =
        |&(group, root, end): &(&RowGroup, usize, usize)| !group.cursor(root).advance(group, end, false);
    for left @ (group, root, end) in all.filter(is_left).collect::<Vec<_>>() {
        if is_left(&left) {
            group.work_ahead(root, end);
            group.cursor(root).advance(group, end, true);
        }
    }
}

/// Decodes held row groups and packs their numbers, first those that no other thread has started on.
fn pack(groups: &[Rows<'_>], roots: &[usize]) {
    let unclaimed = groups.iter().filter(|(group, _)| !group.is_packing.swap(true, Relaxed));
    for run @ (group, _) in unclaimed.chain(groups) {
        if group.packed.get().is_none() {
            decode(std::slice::from_ref(run), roots);
            group.packed.get_or_init(|| Packed::new(group, roots));
        }
    }
}
