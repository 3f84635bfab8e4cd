//! Decoded columns, cut to the runs and brought to the layouts that are wanted.

use std::collections::HashSet;
use std::marker::PhantomData;

use super::fields::{Kind, Root};
use super::{Columnar, linked};
use crate::buffer::Buffer;
use crate::column::Column;
use crate::error::{Error, Partial};
use crate::record::{ParseRequest, Parser, Run, Table, WantedField, unknown_field};
use crate::schema::StoredField;
use crate::schema::arrow_types::WHOLE;
use crate::text::shape_text;

pub(crate) struct ColumnParser<C> {
    request: ParseRequest,
    /// For each want.
    layouts: Vec<StoredField>,
    wanted: HashSet<String>,
    container: PhantomData<fn() -> C>,
}

impl<C: Columnar> ColumnParser<C> {
    pub fn new(request: ParseRequest) -> Self {
        Self {
            layouts: request.wants.iter().map(WantedField::layout).collect(),
            wanted: request.wants.iter().map(|want| want.name.clone()).collect(),
            request,
            container: PhantomData,
        }
    }

    /// For runs of files with equal fields.
    fn read(&self, runs: &[Run]) -> Partial<Table> {
        let (group, rows) = C::of(&runs[0]);
        let file = group.fields();
        let (mut len, mut error) = (runs.iter().map(Run::len).sum(), None);
        let unwanted = |root| self.unwanted(root);
        if let Some(unknown) = file.columns().iter().take_while(|_| self.request.all).find_map(unwanted) {
            (len, error) = (0, Some(unknown_field(&unknown.name)));
        }
        let conflict = |(want, stated): (&WantedField, &Option<Box<StoredField>>)| {
            let refusal = Error::schema(match file.places.get(&want.name) {
                Some(&(root, _)) if want.name.starts_with(WHOLE) => {
                    let Root { fields, kinds, .. } = &file.roots[file.roots[root].column];
                    let mut typed = fields.iter().zip(kinds).filter(|(_, kind)| **kind != Kind::Untyped);
                    typed.find_map(|(own, _)| self.request.members.get(&own.name)?.conflict(own))?
                }
                Some(&(root, nth)) => {
                    let root = Some(&file.roots[root]).filter(|root| root.kinds[nth] != Kind::Untyped)?;
                    stated.as_ref()?.conflict(&root.fields[nth])?
                }
                None => {
                    let flat = &file.roots[file.places.get(want.name.strip_prefix(WHOLE)?)?.0];
                    format!("this file has {} where another has structs", flat.arrow.data_type())
                }
            });
            Some(refusal.remedy("Open the files apart, or leave this field out").in_field(&want.label))
        };
        if let Some(conflict) =
            self.request.wants.iter().zip(&self.request.stated).find_map(conflict).filter(|_| len > 0)
        {
            (len, error) = (0, Some(conflict));
        }
        // Skipping asks for each lost row in turn, which must not decode the other columns each time.
        let is_lost = |want: &WantedField| {
            Some(group.error_at(file.place(&want.name)?.0, rows.start)?.in_field(&want.label))
        };
        if let Some(known) = self.request.wants.iter().find_map(is_lost).filter(|_| len > 0) {
            (len, error) = (0, Some(known));
        }
        let place = |want: &WantedField| file.place(&want.name).filter(|_| len > 0);
        let places: Vec<_> = self.request.wants.iter().map(place).collect();
        let with_paths = |&(root, nth): &(usize, usize)| match file.roots[root].kinds[nth] {
            Kind::File { paths } => [Some((root, nth)), Some((root, paths))],
            _ => [Some((root, nth)), None],
        };
        let found: Vec<_> = places.iter().flatten().flat_map(with_paths).flatten().collect();
        let (mut gathered, mut columns) = (C::gather(runs, &found).into_iter(), Vec::new());
        for ((want, layout), place) in self.request.wants.iter().zip(&self.layouts).zip(places) {
            let mut next = || {
                let stored = gathered.next().unwrap_or(Partial::whole(None));
                stored.map(|stored| stored.unwrap_or_else(|| Column::absent(0, layout)))
            };
            let convert = |stored| self.convert(stored, want, layout);
            let read = match place.map(|(root, nth)| file.roots[root].kinds[nth]) {
                None => Partial::whole(Column::absent(len, layout)),
                Some(Kind::Untyped) => next().then(|nulls| nulls.with_nulls_as(layout).convert(layout, true)),
                Some(Kind::File { .. }) => {
                    let (files, paths) = (next(), next());
                    let source = |row| Run::place(runs, row).map(|(file, ..)| &*file.path);
                    let files = Partial { error: files.error.or(paths.error), good: files.good };
                    files
                        .then(|files| linked::filled(files, &paths.good, &source, &self.request))
                        .then(convert)
                }
                Some(_) => next().then(convert),
            };
            if read.good.len() < len {
                (len, error) = (read.good.len(), read.error.map(|error| error.in_field(&want.label)));
            }
            columns.push(read.good);
        }
        columns.iter_mut().for_each(|column| column.truncate(len));
        Partial { good: Table { len, columns }, error }
    }

    /// A field of a column that would be left out.
    fn unwanted<'a>(&self, root: &'a Root) -> Option<&'a StoredField> {
        let is_unwanted = |(field, kind): &(&StoredField, &Kind)| {
            !self.wanted.contains(&field.name) && **kind != Kind::Untyped
        };
        let (field, _) = root.fields.iter().zip(&root.kinds).find(is_unwanted)?;
        (!self.wanted.contains(&format!("{WHOLE}{}", root.arrow.name()))).then_some(field)
    }

    fn convert(&self, stored: Column, want: &WantedField, layout: &StoredField) -> Partial<Column> {
        let (dtype, shape, limits) = (stored.dtype(), stored.shape(), &self.request.limits);
        let is_reshaped =
            |it: &StoredField| it.rank() != shape.len() || (it.is_sparse && it.shape() != shape);
        let is_held = dtype == want.dtype
            || (dtype.common(want.dtype) == Some(want.dtype) && !self.request.untyped.contains(&want.name));
        let is_other = (want.guessed && !is_held)
            || (want.guessed_shape && want.finished.as_ref().is_some_and(is_reshaped));
        let is_small = limits.check_value(stored.size() as u64).is_ok();
        if is_small && !is_other {
            return stored.convert(layout, want.guessed);
        }
        let checked = stored.checked(|column, row| {
            if is_other && !column.is_missing(row) {
                let (found, expected) = (shape_text(&shape), shape_text(layout.shape()));
                return Err(Error::schema(format!(
                    "the file has {dtype} {found} where {} {expected} is expected",
                    want.dtype
                )));
            }
            limits.check_value(column.value_bytes(row..row + 1) as u64)
        });
        checked.then(|stored| stored.convert(layout, want.guessed))
    }
}

impl<C: Columnar> Parser for ColumnParser<C> {
    fn parse(&self, runs: &[Run], _: &mut Buffer) -> Partial<Table> {
        let mut tables = Vec::new();
        let error = runs.chunk_by(|a, b| C::of(a).0.fields().is_like(C::of(b).0.fields())).find_map(|runs| {
            let read = self.read(runs);
            tables.push(read.good);
            read.error
        });
        let join = |(at, layout): (usize, &StoredField)| {
            Column::absent(0, layout)
                .joined(tables.iter().map(|table: &Table| (&table.columns[at], 0..table.len)))
        };
        let good = match tables.len() {
            1 => tables.remove(0),
            _ => Table {
                len: tables.iter().map(|table| table.len).sum(),
                columns: self.layouts.iter().enumerate().map(join).collect(),
            },
        };
        Partial { good, error }
    }

    fn has_column(&self, run: &Run, name: &str) -> Option<bool> {
        Some(C::of(run).0.fields().places.contains_key(name))
    }
}
