//! Records to columns. Those of a shuffle come from many shards, whose columns may differ.

use std::collections::HashMap;

use super::columns::{Columns, Encoding};
use super::shard;
use super::values::Item;
use crate::buffer::Buffer;
use crate::column::{Column, Data};
use crate::error::{Error, Partial, Result};
use crate::limits::Limits;
use crate::payload::tokens::append_records;
use crate::record::{Bytes, ParseRequest, Parser, Run, Table, WantedField, unknown_field};
use crate::schema::DType;

pub(super) struct MdsParser {
    pub request: ParseRequest,
}

/// A record's value of one field, unless its shard lacks that.
type Stored<'a> = Option<(&'a Encoding, &'a [u8])>;

impl MdsParser {
    /// The number of the column of each want.
    fn numbers(&self, columns: &Columns) -> Result<Vec<Option<usize>>> {
        let numbers: Vec<_> =
            self.request.wants.iter().map(|want| columns.numbers.get(&want.name).copied()).collect();
        let mut is_wanted = vec![!self.request.all; columns.names.len()];
        numbers.iter().flatten().for_each(|&nth| is_wanted[nth] = true);
        match is_wanted.iter().position(|it| !it) {
            Some(nth) => Err(unknown_field(&columns.names[nth])),
            None => Ok(numbers),
        }
    }

    /// Adds the values of each want, and counts the records. `loaded` has those that were left in their files.
    fn split<'a>(
        &self,
        runs: &'a [Run],
        mut loaded: &'a [u8],
        stored: &mut [Vec<Stored<'a>>],
        len: &mut usize,
    ) -> Result<()> {
        let (mut known, mut current, mut values) = (HashMap::new(), (None, Vec::new()), Vec::new());
        for run in runs {
            run.first_error().map_or(Ok(()), |(_, error)| Err(error))?;
            let bytes = match &run.block.bytes {
                Bytes::Loaded(bytes) => &bytes[(run.bounds()[0] - run.block.bounds[0]) as usize..],
                Bytes::InFile(_) => loaded.split_off(..run.size()).unwrap_or_default(),
            };
            let start = run.bounds()[0];
            for (row, pair) in run.rows.clone().zip(run.bounds().windows(2)) {
                let columns = shard::columns(run.block.place(row).0)?;
                if current.0 != Some(columns.digest) {
                    let numbers = known.entry(columns.digest).or_insert_with(|| self.numbers(columns));
                    current = (Some(columns.digest), numbers.clone()?);
                }
                columns.split(&bytes[(pair[0] - start) as usize..(pair[1] - start) as usize], &mut values)?;
                for (stored, number) in stored.iter_mut().zip(&current.1) {
                    stored.push(number.map(|nth| (&columns.encodings[nth], values[nth])));
                }
                *len += 1;
            }
        }
        Ok(())
    }
}

impl Parser for MdsParser {
    fn parse(&self, runs: &[Run], scratch: &mut Buffer) -> Partial<Table> {
        scratch.truncate(0);
        let mut unread =
            runs.iter().enumerate().filter(|(_, run)| matches!(run.block.bytes, Bytes::InFile(_)));
        let unread = unread.find_map(|(nth, run)| Some((nth, append_records(run, scratch).err()?)));
        let runs = &runs[..unread.as_ref().map_or(runs.len(), |it| it.0)];
        let rows = runs.iter().map(Run::len).sum();
        let mut stored: Vec<Vec<Stored<'_>>> =
            self.request.wants.iter().map(|_| Vec::with_capacity(rows)).collect();
        let (mut len, mut columns) = (0, Vec::new());
        let mut error = self.split(runs, scratch, &mut stored, &mut len).err().or(unread.map(|it| it.1));
        for (want, stored) in self.request.wants.iter().zip(&stored) {
            let (mut parts, mut done) = (Vec::new(), 0);
            while done < len {
                let part = alike(&stored[done..len], want, &self.request.limits);
                done += part.good.len();
                parts.push(part.good);
                if let Some(own) = part.error {
                    (len, error) = (done, Some(own.in_field(&want.label)));
                }
            }
            columns.push(want.joined(parts, len));
        }
        scratch.truncate(0);
        columns.iter_mut().for_each(|column| column.truncate(len));
        Partial { good: Table { len, columns }, error }
    }
}

/// The first values, as far as they have one dtype and rank.
fn alike(stored: &[Stored<'_>], want: &WantedField, limits: &Limits) -> Partial<Column> {
    let Some((first, value)) = stored[0] else {
        return Partial::whole(Column::absent(
            stored.iter().take_while(|it| it.is_none()).count(),
            &want.layout(),
        ));
    };
    let is_numbers = matches!(
        first,
        Encoding::Array { .. }
            | Encoding::Pixels
            | Encoding::FloatText
            | Encoding::List { of_pixels: true, .. }
    );
    let is_undecoded = is_numbers && want.dtype.is_string() && !want.guessed;
    // With more room than that, values whose kind changes with every record would take the square of their size.
    let room = stored
        .iter()
        .take(if first.varies() { 1 } else { usize::MAX })
        .map_while(|it| it.filter(|it| it.0 == first));
    let mut items = Items::new(room.map(|it| it.1.len()).sum::<usize>().max(value.len()));
    let (mut ends, mut shape, mut error) = (vec![0], Vec::new(), None);
    for (_, value) in stored.iter().map_while(|it| it.filter(|it| std::ptr::eq(it.0, first) || it.0 == first))
    {
        let mut is_other = false;
        let outcome = (if is_undecoded { &Encoding::Opaque } else { first }).each_item(
            value,
            &mut shape,
            |item, shape| {
                is_other = !items.push(&item, shape);
                let differs = || Error::schema("the images of its list differ in dtype");
                if is_other { Err(differs()) } else { limits.check_value(item.bytes.len() as u64) }
            },
        );
        if outcome.is_err() {
            error = outcome.err().filter(|_| !is_other || ends.len() == 1);
            break;
        }
        ends.push(items.offsets.len() as i64 - 1);
    }
    let (len, items) = (ends.len() - 1, items.finish(want));
    let mut good = if first.is_list() && !is_undecoded { Column::list(ends, items) } else { items };
    good.truncate(len);
    Partial { good, error }.then(|stored| want.fitted(stored))
}

impl Encoding {
    /// Whether the dtype or the rank can change from one value to the next.
    fn varies(&self) -> bool {
        matches!(self, Self::Array { dtype: None, .. } | Self::Pixels | Self::List { of_pixels: true, .. })
    }
}

/// Of one dtype and rank.
struct Items {
    kind: Option<(DType, usize)>,
    values: Buffer,
    /// In elements.
    offsets: Vec<i64>,
    shapes: Vec<i64>,
}

impl Items {
    fn new(bytes: usize) -> Self {
        Self { kind: None, values: Buffer::with_capacity(bytes), offsets: vec![0], shapes: Vec::new() }
    }

    /// False, with nothing added, for one of another kind.
    #[inline]
    fn push(&mut self, item: &Item<'_>, shape: &[usize]) -> bool {
        if *self.kind.get_or_insert((item.dtype, shape.len())) != (item.dtype, shape.len()) {
            return false;
        }
        self.values.extend(&item.bytes);
        self.offsets.push((self.values.len() >> item.dtype.size().max(1).ilog2()) as i64);
        self.shapes.extend(shape.iter().map(|&size| size as i64));
        true
    }

    fn finish(self, want: &WantedField) -> Column {
        let Self { kind, values, offsets, shapes } = self;
        let unseen = || (want.dtype, if want.dtype.is_string() { 0 } else { want.layout().dims.len() });
        match kind.unwrap_or_else(unseen) {
            (DType::Bytes | DType::Str, _) => Column::strings(false, values, offsets),
            (dtype, 0) => Column::scalars(dtype, values),
            (dtype, 1) => Column::list(offsets, Column::scalars(dtype, values)),
            (dtype, rank) => {
                Column::of(offsets.len() - 1, Data::Tensors { dtype, rank, values, offsets, shapes })
            }
        }
    }
}
