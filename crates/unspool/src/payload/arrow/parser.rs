//! Decoded columns, cut to the runs and brought to the layouts that are wanted.

use std::collections::HashSet;
use std::marker::PhantomData;

use super::Columnar;
use crate::buffer::Buffer;
use crate::column::Column;
use crate::error::{Error, Partial};
use crate::record::{ParseRequest, Parser, Run, Table, WantedField};
use crate::schema::StoredField;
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
        let (mut len, mut fault) = (runs.iter().map(Run::len).sum(), None);
        let mut fields = file.roots.iter().flat_map(|root| &root.fields).take_while(|_| self.request.all);
        if let Some(unknown) = fields.find(|field| !self.wanted.contains(&field.name)) {
            (len, fault) = (
                0,
                Some(Error::schema("the schema has no such field").in_field(&unknown.name).beyond_sample()),
            );
        }
        let conflict = |(want, stated): (&WantedField, &Option<Box<StoredField>>)| {
            let &(root, nth) = file.places.get(&want.name)?;
            let root = Some(&file.roots[root]).filter(|root| !root.arrow.data_type().is_null())?;
            let error = Error::schema(stated.as_ref()?.conflict(&root.fields[nth])?);
            Some(error.remedy("Open the files apart, or leave this field out").in_field(&want.label))
        };
        if let Some(conflict) =
            self.request.wants.iter().zip(&self.request.stated).find_map(conflict).filter(|_| len > 0)
        {
            (len, fault) = (0, Some(conflict));
        }
        // Skipping asks for each lost row in turn, which must not decode the other columns each time.
        let is_lost = |want: &WantedField| {
            Some(group.fault_at(file.places.get(&want.name)?.0, rows.start)?.in_field(&want.label))
        };
        if let Some(known) = self.request.wants.iter().find_map(is_lost).filter(|_| len > 0) {
            (len, fault) = (0, Some(known));
        }
        let place = |want: &WantedField| file.places.get(&want.name).copied().filter(|_| len > 0);
        let places: Vec<_> = self.request.wants.iter().map(place).collect();
        let found: Vec<_> = places.iter().flatten().copied().collect();
        let (mut gathered, mut columns) = (C::gather(runs, &found).into_iter(), Vec::new());
        for ((want, layout), place) in self.request.wants.iter().zip(&self.layouts).zip(places) {
            let read = match place.and_then(|_| gathered.next()) {
                None => Partial::whole(Column::absent(len, layout)),
                Some(stored) => stored.then(|stored| {
                    self.convert(stored.unwrap_or_else(|| Column::absent(0, layout)), want, layout)
                }),
            };
            if read.good.len() < len {
                (len, fault) = (read.good.len(), read.fault.map(|fault| fault.in_field(&want.label)));
            }
            columns.push(read.good);
        }
        columns.iter_mut().for_each(|column| column.truncate(len));
        Partial { good: Table { len, columns }, fault }
    }

    fn convert(&self, stored: Column, want: &WantedField, layout: &StoredField) -> Partial<Column> {
        let (dtype, shape, limits) = (stored.dtype(), stored.shape(), &self.request.limits);
        let is_reshaped =
            |it: &StoredField| it.rank() != shape.len() || (it.is_sparse && it.shape() != shape);
        let is_other = (want.guessed && dtype.common(want.dtype) != Some(want.dtype))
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
        let fault = runs.chunk_by(|a, b| C::of(a).0.fields().is_like(C::of(b).0.fields())).find_map(|runs| {
            let read = self.read(runs);
            tables.push(read.good);
            read.fault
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
        Partial { good, fault }
    }
}
