//! Records that come one at a time, with no schema: the first of them settle it.

use super::pipeline::Pipeline;
use super::prepare::check_names;
use super::{Watch, Written};
use crate::codec::check_documents;
use crate::column::{Column, Document, Gathered, Gatherer};
use crate::error::{Error, Partial, Result};
use crate::limits::Limits;
use crate::record::writing::{Records, Uniformity, whole};
use crate::schema::{DType, Declaration, Dim, Encoding, Fields, StoredField};
use crate::text::counted;

/// Bytes of values that settle dtypes and shapes, and that are gathered at a time after those.
const SAMPLE_SIZE: usize = 32 << 20;
const GATHERED_SIZE: usize = 4 << 20;
const UNSETTLED: &str = "The first records settled its dtype and shape: declare it in fields=";

/// Takes records: for each, some [`values`](Self::values), and then [`end_record`](Self::end_record).
pub struct Rows {
    pipeline: Pipeline,
    fields: Option<Fields>,
    /// Of all fields so far, also those that are left out.
    names: Vec<String>,
    slots: Vec<Slot>,
    len: usize,
}

#[derive(Default)]
struct Slot {
    name: String,
    values: Gatherer,
    /// If it is sparse, with the length of its vectors.
    indices: Option<(Gatherer, Option<usize>)>,
    takes_json: bool,
    /// What its declarations say, which then needs no settling.
    dtype: Option<DType>,
    is_encoded: bool,
    is_shaped: bool,
    steps: usize,
    settled: Option<StoredField>,
}

impl Rows {
    pub(super) fn new(pipeline: Pipeline, fields: Option<Fields>) -> Self {
        Self { pipeline, fields, names: Vec::new(), slots: Vec::new(), len: 0 }
    }

    /// Adds a field and gives its number, unless the declarations leave it out.
    pub fn add(&mut self, name: &str) -> Result<Option<usize>> {
        Limits::default()
            .check_fields(self.names.len() + 1)
            .map_err(|error| self.locate(error.at_fixed_limit(), name))?;
        self.names.push(name.to_owned());
        let uses = self.fields.as_ref().map(|fields| fields.using(name, |_| false));
        if uses.as_ref().is_some_and(Vec::is_empty) {
            return Ok(None);
        }
        let uses = uses.unwrap_or_default();
        let is_fixed = matches!(self.pipeline.format().uniformity, Uniformity::Schema | Uniformity::Streams);
        if is_fixed
            && self.pipeline.taken > 0
            && (uses.is_empty() || uses.iter().any(|it| it.dtype.is_none() || it.dims.is_none()))
        {
            let error =
                Error::schema("none of the first records has this field, and they settled the file's fields");
            return Err(self.locate(error.remedy("Declare it in fields=, with its dtype and shape"), name));
        }

        let all = |says: fn(&Declaration) -> bool| !uses.is_empty() && uses.iter().all(|it| says(it));
        let mut slot = Slot {
            name: name.to_owned(),
            takes_json: all(|it| it.encoding == Some(Encoding::Json))
                || name.rsplit('.').next().is_some_and(|ending| ending.eq_ignore_ascii_case("json")),
            dtype: uses.first().and_then(|it| it.dtype).filter(|_| all(|it| it.dtype.is_some())),
            is_encoded: all(|it| it.encoding.is_some()),
            is_shaped: all(|it| it.dims.is_some() || it.encoding.is_some()),
            steps: uses.iter().map(|it| it.steps).max().unwrap_or(0),
            ..Slot::default()
        };
        (0..self.len).for_each(|_| slot.values.missing());
        self.slots.push(slot);
        Ok(Some(self.slots.len() - 1))
    }

    /// Whether any value of this field but bytes and text is meant as JSON.
    pub fn takes_json(&self, field: usize) -> bool {
        self.slots[field].takes_json
    }

    /// Where the current record's one value of a field goes.
    #[inline]
    pub fn values(&mut self, field: usize) -> &mut Gatherer {
        &mut self.slots[field].values
    }

    /// Where the indices go, if those values are the steps of a sparse field.
    pub fn indices(&mut self, field: usize, dim: Option<usize>) -> Result<&mut Gatherer> {
        let (indices, known) = self.slots[field].indices.get_or_insert_with(|| (Gatherer::default(), dim));
        (indices.rows..self.len).for_each(|_| indices.missing());
        if *known == dim {
            Ok(indices)
        } else {
            Err(Error::schema("its vectors have another length than earlier ones"))
        }
    }

    /// Adds the place of the current record to an error.
    pub fn locate(&self, error: Error, field: &str) -> Error {
        self.pipeline.locate(error.in_record(self.pipeline.taken + self.len as u64).in_field(field))
    }

    /// Says whether it is time to [`flush`](Self::flush).
    pub fn end_record(&mut self) -> bool {
        self.len += 1;
        let mut size = self.len;
        for Slot { values, .. } in &mut self.slots {
            if values.rows < self.len {
                values.missing();
            }
            size += values.size();
        }
        size >= if self.pipeline.taken == 0 { SAMPLE_SIZE } else { GATHERED_SIZE }
    }

    /// Hands the records on to be encoded.
    pub fn flush(&mut self, watch: Watch<'_>) -> Result<()> {
        if self.pipeline.taken == 0 {
            check_names(self.fields.as_ref(), &self.names, false)?;
        }
        let (first, len, uniformity) =
            (self.pipeline.taken, std::mem::take(&mut self.len), self.pipeline.format().uniformity);
        let taken =
            self.slots.iter_mut().map(|slot| slot.take(uniformity, first, len)).collect::<Result<Vec<_>>>();
        let (fields, columns): (Vec<StoredField>, _) =
            taken.map_err(|error| self.pipeline.locate(error))?.into_iter().unzip();
        // Where the fields are as before, a piece can go on.
        let fields =
            self.pipeline.last_fields().filter(|last| **last == *fields).unwrap_or_else(|| fields.into());
        self.pipeline.push(Records { first, len, fields, columns }, watch)
    }

    /// Writes the rest, and gives the files their names.
    pub fn finish(mut self, watch: Watch<'_>) -> Result<Written> {
        if self.pipeline.taken + self.len as u64 == 0 {
            // With no record, no name can be a typo.
            for (name, declaration) in
                self.fields.clone().unwrap_or_default().0.iter().filter(|it| it.1.dtype.is_none())
            {
                self.add(declaration.source.as_deref().unwrap_or(name))?;
            }
        }
        check_names(self.fields.as_ref(), &self.names, true)?;
        self.flush(watch)?;
        self.pipeline.finish(watch)
    }
}

impl Slot {
    fn take(&mut self, uniformity: Uniformity, first: u64, len: usize) -> Result<(StoredField, Column)> {
        let (name, settled) = (&self.name, self.settled.as_ref());
        let taken = self
            .values
            .take(settled.map(|it| it.dtype).or(self.dtype), settled.map_or(self.steps, StoredField::rank));
        let Partial { good: Gathered { column, shape, has_dtype }, error } = taken;
        let mut column = Partial { good: column, error };
        if let Some((indices, dim)) = &mut self.indices {
            (indices.rows..len).for_each(|_| indices.missing());
            let indices = whole(indices.take(Some(DType::Int32), 2).map(|it| it.column), first, name)?;
            column = column.then(|values| Column::of_sparse_parts(indices, values, *dim));
        }
        let is_rounded = uniformity == Uniformity::InnerDims
            && self.dtype.is_none()
            && !self.is_encoded
            && !self.values.had_float64;
        if is_rounded && column.good.dtype() == DType::Float64 {
            column = column.then(|column| column.cast(DType::Float32));
        }
        if self.values.is_json {
            column = column.then(check_json);
        }
        let column = whole(column, first, name)?;

        let own = StoredField { is_feature_list: column.is_sparse(), ..column.stored_field(name) };
        let is_loose = self.is_shaped || uniformity == Uniformity::Nothing;
        let mut field = match &self.settled {
            Some(settled) if is_loose => StoredField { dtype: settled.dtype, ..own },
            Some(settled)
                if settled.rank() != shape.len()
                    && let Some(row) = (0..len).find(|&row| !column.is_missing(row)) =>
            {
                let cause = format!(
                    "it has {} where earlier values have {}",
                    counted(shape.len(), "dimension"),
                    settled.rank()
                );
                return Err(Error::schema(cause)
                    .remedy(UNSETTLED)
                    .in_record(first + row as u64)
                    .in_field(name));
            }
            Some(settled) => settled.clone(),
            None if is_loose || own.is_sparse => own,
            None => self.settle(own, shape, uniformity),
        };
        if self.dtype.is_some() || self.is_encoded {
            field.dtype = column.dtype();
        }
        field.decoded_as = self.values.is_json.then(|| Declaration::encoded(Encoding::Json));
        // A format that states no schema can wait for a value.
        if has_dtype || field.rank() > 0 || matches!(uniformity, Uniformity::Schema | Uniformity::Streams) {
            self.settled.get_or_insert_with(|| field.clone());
        }
        let Partial { good, error } = column.convert(&field, true);
        let column = whole(Partial { good, error: error.map(|error| error.remedy(UNSETTLED)) }, first, name)?;
        Ok((field, column))
    }

    /// Fixes the dimensions that the first records agree on, but for those that are likely to vary.
    fn settle(&self, own: StoredField, mut shape: Vec<Dim>, uniformity: Uniformity) -> StoredField {
        let open = match uniformity {
            Uniformity::InnerDims => self.steps + 1,
            Uniformity::Streams => usize::from(shape.len() > 1),
            _ => usize::from(self.values.had_list),
        };
        shape.iter_mut().take(open).for_each(|dim| *dim = Dim::Any);
        // Lists of lists stay that, where arrays would become tensors with a shape each.
        let nested = shape.iter().rposition(|dim| *dim == Dim::Any).filter(|_| self.values.had_list);
        let listed = if own.dtype.is_string() { 0 } else { own.steps };
        let steps = nested.unwrap_or(0).max(listed).max(self.steps).min(shape.len());
        StoredField::new(&self.name, own.dtype, steps, &shape[steps..])
    }
}

/// Text beside dicts would pass for JSON.
fn check_json(column: Column) -> Partial<Column> {
    let depth = column.shape().len();
    let Partial { good, error } =
        column.within(depth, &mut |texts| check_documents(texts, Document::Json, &Limits::default()));
    Partial { good, error: error.map(Error::at_fixed_limit) }
}
