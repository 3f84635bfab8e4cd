//! Records of a folder as rows of columns.

use std::ops::Range;
use std::sync::Arc;

use super::table::{Cells, FileTable};
use crate::column::Column;
use crate::error::{Error, Partial, Result};
use crate::limits::Limits;
use crate::payload::arrow::{Columnar, Decoded, DecodedRanges, Fields};
use crate::record::{Block, Bytes, RecordDetails, RecordLayout, Run};

/// The records of a block.
pub(super) struct FolderRows {
    pub table: Arc<FileTable>,
    first: usize,
    limits: Limits,
}

impl FolderRows {
    pub fn lay_out(block: Block, limits: Limits) -> Block {
        let table = if let Bytes::InFile(data) = &block.bytes { data.store() } else { None };
        let Some(table) = table else { unreachable!("records that link files are never loaded") };
        let rows = Self { table, first: block.first_record as usize, limits };
        Block { layout: RecordLayout::Detailed(Arc::new(rows)), ..block }
    }

    /// As it is held: files and keys by their paths.
    fn held(&self, root: usize) -> &Arc<Decoded> {
        let (Cells::Values(held) | Cells::Files(held, _) | Cells::Keys(held)) = &self.table.cells[root];
        held
    }

    /// For runs of one table.
    fn column(runs: &[Run], (root, nth): (usize, usize)) -> Partial<Column> {
        let (own, _) = Self::of(&runs[0]);
        let all = &own.held(root).columns[nth];
        let held = all.joined(runs.iter().map(|run| (all, Self::of(run).1)));
        match own.table.cells[root] {
            Cells::Values(_) => Partial::whole(held),
            Cells::Files(..) => own.table.read(held, &own.limits),
            Cells::Keys(_) => {
                let keys = Column::of_strings(true, held.each_string().map(without_extension));
                Partial::whole(keys.with_missing(held.missing))
            }
        }
    }
}

fn without_extension(path: &[u8]) -> &[u8] {
    let last = path.iter().rposition(|byte| matches!(byte, b'.' | b'/'));
    &path[..last.filter(|&at| path[at] == b'.').unwrap_or(path.len())]
}

impl RecordDetails for FolderRows {
    /// A record starts with its file.
    fn offset(&self, _: usize) -> Option<u64> {
        Some(0)
    }

    fn key(&self, row: usize) -> Option<&str> {
        self.table.name(self.first + row)
    }
}

impl Columnar for FolderRows {
    fn of(run: &Run) -> (&Self, Range<usize>) {
        let Some(block) = run.block.details::<Self>() else { unreachable!("a dataset has one format") };
        (block, block.first + run.rows.start..block.first + run.rows.end)
    }

    fn fields(&self) -> &Fields {
        &self.table.fields
    }

    /// Only a survey asks, and for that a path shows as much as its file: that it is there.
    fn take(&self, root: usize, rows: Range<usize>) -> Partial<DecodedRanges> {
        Partial::whole(vec![(self.held(root).clone(), rows)])
    }

    fn error_at(&self, _: usize, _: usize) -> Option<Error> {
        None
    }

    fn gather(runs: &[Run], places: &[(usize, usize)]) -> Vec<Partial<Option<Column>>> {
        let column = |&place: &(usize, usize)| {
            // A shuffle takes turns among tables, and each table is asked once.
            let table = |run: &Run| Arc::as_ptr(&Self::of(run).0.table);
            let mut tables: Vec<_> = runs.iter().map(table).collect();
            tables.sort_unstable();
            tables.dedup();
            if tables.len() == 1 {
                return Self::column(runs, place).map(Some);
            }
            let of_table = |own| runs.iter().filter(|run| table(run) == own).cloned().collect::<Vec<_>>();
            let read: Vec<_> = tables.iter().map(|&own| Self::column(&of_table(own), place)).collect();
            let (mut taken, mut parts) = (vec![0; tables.len()], Vec::new());
            let error = runs.iter().find_map(|run| {
                let at = tables.partition_point(|&it| it < table(run));
                let (Partial { good, error }, end) = (&read[at], taken[at] + run.len());
                parts.push((good, taken[at]..end.min(good.len())));
                taken[at] = end;
                error.clone().filter(|_| good.len() < end)
            });
            Partial { good: parts.first().map(|(first, _)| first.joined(parts.iter().cloned())), error }
        };
        places.iter().map(column).collect()
    }

    fn missing(&self, _: usize, _: &Range<usize>) -> Option<u64> {
        None
    }

    fn first_rows(&self, root: usize, most: usize) -> Option<Result<Decoded>> {
        let Cells::Values(held) = &self.table.cells[root] else { return None };
        let rows = 0..most.min(self.table.len());
        let columns = held.columns.iter().map(|it| it.joined(std::iter::once((it, rows.clone())))).collect();
        Some(Ok(Decoded { rows, columns }))
    }
}
