//! From the layout that a column came in to the one that a field asks for.

use super::{Column, Data, mark, row_size, row_span};
use crate::buffer::Buffer;
use crate::error::{Error, Partial, Result};
use crate::schema::{DType, Dim, Number, StoredField};
use crate::text::shape_text;

impl Column {
    /// `len` missing rows.
    pub(crate) fn absent(len: usize, field: &StoredField) -> Self {
        if !field.is_sparse {
            return Self::absent_in(len, field.dtype, field.steps, &field.dims);
        }
        let (dtype, dim, (values, indices)) = (field.dtype, field.dims[0].fixed(), Default::default());
        let steps = Self::of(0, Data::Sparse { dtype, dim, values, indices, offsets: vec![0] });
        Self::list(vec![0; len + 1], steps).with_missing(vec![true; len])
    }

    fn absent_in(len: usize, dtype: DType, steps: usize, dims: &[Dim]) -> Self {
        let items = match steps {
            0 => Self::no_elements(dtype),
            _ => Self::absent_in(0, dtype, steps - 1, dims),
        };
        let list = Self::list(vec![0; len + 1], items).with_missing(vec![true; len]);
        if steps == 0 { list.shaped(dims, vec![0; len * dims.len()]) } else { list }
    }

    /// For a column of nulls, perhaps in lists: those nulls as what `field` has at their depth.
    pub(crate) fn with_nulls_as(self, field: &StoredField) -> Self {
        let (depth, shape) = (self.shape().len(), field.shape());
        let steps = field.steps.saturating_sub(depth);
        let dims = shape.get(depth + steps..).unwrap_or_default();
        self.within(depth, &mut |nulls| Partial::whole(Self::absent_in(nulls.len, field.dtype, steps, dims)))
            .good
    }

    fn no_elements(dtype: DType) -> Self {
        match dtype.is_string() {
            true => Self::strings(dtype == DType::Str, Buffer::default(), vec![0]),
            false => Self::scalars(dtype, Buffer::default()),
        }
    }

    pub(crate) fn dtype(&self) -> DType {
        match &self.data {
            Data::Dense { dtype, .. } | Data::Tensors { dtype, .. } | Data::Sparse { dtype, .. } => *dtype,
            Data::Strings { text: true, .. } => DType::Str,
            Data::Strings { .. } => DType::Bytes,
            Data::List { items, .. } => items.dtype(),
        }
    }

    /// The shape of a row, as far as the layout fixes it.
    pub(crate) fn shape(&self) -> Vec<Dim> {
        match &self.data {
            Data::Dense { shape, .. } => shape.iter().copied().map(Dim::Fixed).collect(),
            Data::Strings { .. } => Vec::new(),
            Data::List { items, .. } => [vec![Dim::Any], items.shape()].concat(),
            Data::Tensors { rank, .. } => vec![Dim::Any; *rank],
            Data::Sparse { dim, .. } => vec![dim.map_or(Dim::Any, Dim::Fixed)],
        }
    }

    /// The levels of lists whose items may differ in shape.
    pub(crate) fn steps(&self) -> usize {
        match &self.data {
            Data::List { items, .. } if items.is_sparse() || items.shape().contains(&Dim::Any) => {
                1 + items.steps()
            }
            _ => 0,
        }
    }

    /// The field that its layout shows.
    pub(crate) fn stored_field(&self, name: &str) -> StoredField {
        StoredField {
            is_sparse: self.is_sparse(),
            ..StoredField::new(name, self.dtype(), self.steps(), &self.shape()[self.steps()..])
        }
    }

    /// The innermost column.
    pub(crate) fn leaf(&self) -> &Self {
        if let Data::List { items, .. } = &self.data { items.leaf() } else { self }
    }

    /// Changes what lies `depth` lists down.
    pub(crate) fn within(self, depth: usize, change: &mut dyn FnMut(Self) -> Partial<Self>) -> Partial<Self> {
        if depth == 0 { change(self) } else { self.map_items(|items, _| items.within(depth - 1, change)) }
    }

    /// Empties its missing rows, which Arrow lets hold anything.
    pub(crate) fn with_missing_emptied(mut self) -> Self {
        if !self.any_missing() {
            return self;
        }
        if let Data::Dense { dtype, shape, values } = &mut self.data {
            let rows = values.chunks_exact_mut(row_size(*dtype, shape).max(1)).zip(&self.missing);
            rows.filter(|(_, missing)| **missing).for_each(|(row, _)| row.fill(0));
        }
        let is_filled = |offsets: &[i64]| {
            offsets
                .windows(2)
                .zip(&self.missing)
                .fold(false, |any, (ends, missing)| any | (missing & (ends[0] < ends[1])))
        };
        if !self.offsets().is_some_and(is_filled) {
            return self;
        }
        let blank = self.missing_row();
        self.joined(
            (0..self.len)
                .map(|row| if self.is_missing(row) { (&blank, 0..1) } else { (&self, row..row + 1) }),
        )
    }

    /// One missing row in this layout.
    pub(crate) fn missing_row(&self) -> Self {
        let mut row = self.empty_like(0);
        match &mut row.data {
            Data::Dense { dtype, shape, values } => values.push_zeros(row_size(*dtype, shape)),
            Data::Strings { offsets, .. } | Data::List { offsets, .. } | Data::Sparse { offsets, .. } => {
                offsets.push(0)
            }
            Data::Tensors { rank, offsets, shapes, .. } => {
                offsets.push(0);
                shapes.resize(*rank, 0);
            }
        }
        row.len = 1;
        row.with_missing(vec![true])
    }

    /// A list along the first dimension; a scalar is a list of one. A missing row may keep items.
    pub(crate) fn into_list(self) -> Self {
        let Self { len, missing, data, .. } = self;
        let strided = |by: usize| (0..=len).map(|row| (row * by) as i64).collect();
        match data {
            Data::List { .. } => Self::of(len, data),
            Data::Sparse { .. } => unreachable!("sparse vectors are the items of a list"),
            Data::Strings { .. } => Self::list(strided(1), Self::of(len, data)),
            Data::Dense { dtype, mut shape, values } => {
                let first = if shape.is_empty() { 1 } else { shape.remove(0) };
                Self::list(strided(first), Self::of(len * first, Data::Dense { dtype, shape, values }))
            }
            Data::Tensors { dtype, rank, values, shapes, .. } => {
                let (mut offsets, mut ends, mut inner) = (vec![0], vec![0], Vec::new());
                for shape in shapes.chunks_exact(rank) {
                    for _ in 0..shape[0] {
                        ends.push(ends[ends.len() - 1] + shape[1..].iter().product::<i64>());
                        inner.extend(&shape[1..]);
                    }
                    offsets.push(ends.len() as i64 - 1);
                }
                let flat = Self::list(ends, Self::scalars(dtype, values));
                Self::list(offsets, flat.shaped(&vec![Dim::Any; rank - 1], inner))
            }
        }
        .with_missing(missing)
    }

    /// Each row's elements as one list, up to the first row with a gap. A missing row may keep items.
    pub(crate) fn flattened(self) -> Partial<Self> {
        if let Data::Tensors { dtype, values, offsets, .. } = self.data {
            return Partial::whole(
                Self::list(offsets, Self::scalars(dtype, values)).with_missing(self.missing),
            );
        }
        self.into_list().without_gaps().then(|list| match list.data {
            Data::List { ref items, .. } if items.shape().is_empty() => Partial::whole(list),
            // Offsets for such items could take eight times the memory of their values.
            Data::List { mut offsets, items } if matches!(items.data, Data::Dense { .. }) => {
                let Data::Dense { dtype, shape, values } = items.data else { unreachable!("it is dense") };
                let count = row_size(DType::UInt8, &shape);
                offsets.iter_mut().for_each(|offset| *offset = (*offset as usize * count) as i64);
                Partial::whole(Self::list(offsets, Self::scalars(dtype, values)).with_missing(list.missing))
            }
            _ => list.map_items(|items, _| items.flattened()).map(|lists| {
                let Data::List { offsets, items } = lists.data else { unreachable!("it is a list") };
                let Data::List { offsets: ends, items } = items.data else {
                    unreachable!("so are its items")
                };
                Self::list(offsets.iter().map(|&item| ends[item as usize]).collect(), *items)
                    .with_missing(lists.missing)
            }),
        })
    }

    /// Stops at the first list that has a missing item.
    pub(crate) fn without_gaps(self) -> Partial<Self> {
        let has_gaps = matches!(&self.data, Data::List { items, .. } if items.any_missing());
        if has_gaps { self.checked(Self::check_gaps) } else { Partial::whole(self) }
    }

    fn check_gaps(&self, row: usize) -> Result<()> {
        match &self.data {
            Data::List { offsets, items }
                if !self.is_missing(row) && row_span(offsets, row).any(|item| items.is_missing(item)) =>
            {
                Err(Error::schema("an item of its list is missing, which an array cannot show")
                    .remedy("Declare it with steps(tensor(default=None)), whose steps can be missing"))
            }
            _ => Ok(()),
        }
    }

    /// Adds the shape of a row, if it has one.
    fn push_shape_of(&self, row: usize, out: &mut Vec<i64>) -> Result<()> {
        match &self.data {
            Data::Dense { shape, .. } => out.extend(shape.iter().map(|&size| size as i64)),
            Data::Strings { .. } | Data::Sparse { .. } => {}
            Data::Tensors { rank, shapes, .. } => out.extend(&shapes[row * rank..][..*rank]),
            Data::List { offsets, items } => {
                let (rows, start) = (row_span(offsets, row), out.len() + 1);
                out.push(rows.len() as i64);
                if rows.is_empty() || items.offsets().is_none() || matches!(items.data, Data::Strings { .. })
                {
                    out.extend(items.shape().iter().map(|dim| dim.fixed().unwrap_or(0) as i64));
                    return Ok(());
                }
                items.push_shape_of(rows.start, out)?;
                let end = out.len();
                for item in rows.skip(1) {
                    items.push_shape_of(item, out)?;
                    if out[start..end] != out[end..] {
                        return Err(
                            Error::schema("its items differ in shape").remedy("Declare it with steps(...)")
                        );
                    }
                    out.truncate(end);
                }
            }
        }
        Ok(())
    }

    /// The layout that `steps` and `dims` have everywhere. Only a value of another rank is reshaped.
    pub(crate) fn conform(self, steps: usize, dims: &[Dim]) -> Partial<Self> {
        let shape = self.shape();
        let is_fixed = !dims.contains(&Dim::Any);
        match steps {
            0 if shape == dims && self.steps() == 0 => return Partial::whole(self),
            0 => {}
            1 if shape.len() == 1 && is_fixed && !dims.is_empty() => {
                return self.conform(0, &[&[Dim::Any], dims].concat());
            }
            _ => {
                return self
                    .into_list()
                    .with_missing_emptied()
                    .map_items(|items, _| items.conform(steps - 1, dims));
            }
        }
        let mismatch = |found: String| {
            Error::schema(format!("the record has the shape {found} where {} is expected", shape_text(dims)))
        };
        // Strings stay a list at any length, so one of them can be missing.
        if let (&[Dim::Fixed(size)], Data::List { items, .. }) = (dims, &self.data)
            && matches!(items.data, Data::Strings { .. })
            && items.any_missing()
        {
            return self.checked(|column, row| match column.first_dimension(row) {
                found if found == size || column.is_missing(row) => Ok(()),
                found => Err(mismatch(shape_text([found]))),
            });
        }
        if shape.len() != dims.len() {
            let is_clear = dims.iter().filter(|dim| **dim == Dim::Any).count() < 2;
            let usable = self.checked(|column, row| match is_clear || column.is_missing(row) {
                true => Ok(()),
                false => Err(mismatch(shape_text(&shape))),
            });
            return usable
                .then(Self::flattened)
                .then(|flat| flat.with_missing_emptied().reshape(dims, &|_, _| Ok(0)));
        }
        let mut shapes = Vec::new();
        let checked = self.checked(|column, row| {
            if column.is_missing(row) {
                shapes.extend(dims.iter().map(|_| 0));
                return Ok(());
            }
            column.push_shape_of(row, &mut shapes)?;
            let found = &shapes[row * dims.len()..];
            // After a dimension of 0, the others say nothing.
            let telling = found.iter().position(|&size| size == 0).map_or(found.len(), |axis| axis + 1);
            let fits = |(dim, &size): (&Dim, &i64)| dim.fixed().is_none_or(|fixed| fixed as i64 == size);
            if !dims.iter().zip(&found[..telling]).all(fits) {
                return Err(mismatch(shape_text(found)));
            }
            let sizes = dims.iter().zip(&mut shapes[row * dims.len()..]);
            sizes.for_each(|(dim, size)| *size = dim.fixed().map_or(*size, |fixed| fixed as i64));
            Ok(())
        });
        checked.then(Self::flattened).map(|flat| flat.with_missing_emptied().shaped(dims, shapes))
    }

    /// [`cast`](Self::cast) and [`conform`](Self::conform), from any dtype.
    pub(crate) fn convert(self, field: &StoredField, exactly: bool) -> Partial<Self> {
        let (own, dtype) = (self.dtype(), field.dtype);
        if self.missing.len() == self.len && !self.missing.contains(&false) {
            return Partial::whole(Self::absent(self.len, field));
        }
        if self.is_sparse() != field.is_sparse || (field.is_sparse && dtype.is_string()) {
            let cause = if self.is_sparse() {
                "it is sparse: declare it with sparse(...)"
            } else {
                "it is not sparse"
            };
            return Partial { good: Self::absent(0, field), error: Some(Error::schema(cause)) };
        }
        let cast = match own.is_string() == dtype.is_string() {
            true if exactly => self.cast_exactly(dtype),
            true => self.cast(dtype),
            // Only rows without elements have no kind.
            false => self.flattened().map(Self::with_missing_emptied).then(|flat| {
                let wrong = || Error::schema(format!("the record has {own} where {dtype} is expected"));
                let is_empty =
                    |flat: &Self, row| flat.offsets().is_some_and(|ends| row_span(ends, row).is_empty());
                let empty = flat.checked(|flat, row| if is_empty(flat, row) { Ok(()) } else { Err(wrong()) });
                empty.map(|flat| {
                    Self::list(vec![0; flat.len + 1], Self::no_elements(dtype)).with_missing(flat.missing)
                })
            }),
        };
        cast.then(|it| {
            if field.is_sparse {
                it.with_dim(field.dims[0].fixed())
            } else {
                it.conform(field.steps, &field.dims)
            }
        })
    }

    /// Stops also at a number that would be rounded.
    pub(crate) fn cast_exactly(self, to: DType) -> Partial<Self> {
        let from = self.dtype();
        if from == to || from.is_string() || to.is_integer() {
            return self.cast(to);
        }
        let Some(before) = self.leaf().values().cloned() else { return self.cast(to) };
        let part = |dtype: DType| dtype.complex_part().unwrap_or(dtype);
        let is_kept = |column: &Self, element| {
            let after = column.leaf().values().and_then(|values| part(to).number(values, element));
            match (part(from).number(&before, element), after) {
                (Some(Number::Int(old)), Some(Number::Float(new))) => new as i128 == old,
                (Some(Number::Float(old)), Some(Number::Float(new))) => old == new || old.is_nan(),
                _ => true,
            }
        };
        self.cast(to).then(|cast| {
            cast.checked(|column, row| {
                let element = |row| column.value_bytes(0..row) / part(to).size();
                let rounded = (element(row)..element(row + 1)).find(|&at| !is_kept(column, at));
                let number = rounded.and_then(|at| part(from).number(&before, at));
                number
                    .map_or(Ok(()), |number| Err(Error::schema(format!("{to} cannot hold {number} exactly"))))
            })
        })
    }

    /// The bytes of its numbers.
    pub(crate) fn values(&self) -> Option<&Buffer> {
        match &self.data {
            Data::Dense { values, .. } | Data::Tensors { values, .. } | Data::Sparse { values, .. } => {
                Some(values)
            }
            _ => None,
        }
    }

    /// A column of bytes with what `encode` makes of each row that is present.
    pub(crate) fn map_to_bytes(
        &self,
        mut encode: impl FnMut(usize, &mut Buffer) -> Result<()>,
    ) -> Partial<Self> {
        let (mut values, mut offsets, mut missing) = (Buffer::default(), vec![0], Vec::new());
        let outcome = (0..self.len).try_for_each(|row| {
            if self.is_missing(row) {
                mark(&mut missing, row)
            } else {
                encode(row, &mut values)?
            }
            offsets.push(values.len() as i64);
            Ok(())
        });
        let mut good = Self::strings(false, values, offsets).with_missing(missing);
        good.truncate(usize::MAX);
        Partial { good, error: outcome.err() }
    }
}
