//! The fields of a folder. What its pictures are like comes from a sample of all, since they lie sorted by class.

use std::sync::Arc;

use arrow_schema::Schema;

use super::rows::FolderRows;
use super::table::{Cells, FileTable};
use crate::buffer::Buffer;
use crate::codec::{has_palette, sniff};
use crate::column::Column;
use crate::error::Partial;
use crate::io::Medium;
use crate::limits::Limits;
use crate::payload::arrow::{self, Columnar};
use crate::record::Run;
use crate::schema::{Dim, FieldSurvey, Survey};

const SAMPLE_FILES: usize = 64;
const SAMPLE_SIZE: u64 = 16 << 20;

impl arrow::HasCategories for FolderRows {
    fn categories(&self, _: usize) -> Option<Vec<String>> {
        None
    }
}

pub(super) fn survey(run: &Run, limits: &Limits, scratch: &mut Buffer) -> Partial<Survey> {
    let table = &FolderRows::of(run).0.table;
    let sampled =
        table.sampled.get_or_init(|| (0..table.cells.len()).map(|it| sample(table, it, limits)).collect());
    arrow::surveyor::<FolderRows>(*limits).survey(run, scratch).map(|mut survey| {
        let mut stored = Vec::new();
        for ((root, cells), sampled) in table.fields.columns().iter().zip(&table.cells).zip(sampled) {
            if !matches!(cells, Cells::Files(..)) {
                stored.push(root.arrow.clone());
                continue;
            }
            let own = survey.fields.iter_mut().filter(|((name, _), _)| name == root.arrow.name());
            own.for_each(|(_, observed)| observed.content = sampled.content.clone());
        }
        // A file is no stored column, whose type a writer would keep.
        let metadata = table.fields.schema.metadata().clone();
        Survey { arrow: Some(Arc::new(Schema::new_with_metadata(stored, metadata))), ..survey }
    })
}

fn sample(table: &FileTable, root: usize, limits: &Limits) -> FieldSurvey {
    let mut observed = FieldSurvey::default();
    let Cells::Files(names, Some(Medium::Image)) = &table.cells[root] else { return observed };
    let (names, stated) = (names.columns[0].leaf(), &table.fields.roots[root].fields[0]);
    let mean = table.bounds[table.len()] / names.len().max(1) as u64;
    let count = ((SAMPLE_SIZE / mean.max(1)) as usize).clamp(4, SAMPLE_FILES).min(names.len());
    let spread = (0..count).map(|nth| nth * (names.len() - 1) / (count - 1).max(1));
    let mut left: Vec<usize> = spread.filter(|&row| !names.is_missing(row)).collect();
    while !left.is_empty() {
        // Reading will report a file that is not there.
        let files: Column = table.read(names.joined(left.iter().map(|&it| (names, it..it + 1))), limits).good;
        left.drain(..left.len().min(files.len() + 1));
        for (bytes, mut guess) in files.each_string().filter_map(|it| Some((it, sniff(it, limits)?))) {
            // No sample shows that all pictures are alike. The main one is RGB, as a photograph is.
            guess.dims.fill(Dim::Any);
            let is_main = stated.name == Medium::Image.name();
            guess.is_photo |= is_main;
            if !is_main && observed.content.has_palettes != Some(false) {
                observed.content.has_palettes = Some(has_palette(bytes));
            }
            observed.content.count(1);
            observed.content.note(guess);
        }
    }
    observed
}
