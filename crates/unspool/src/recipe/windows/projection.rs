//! Which steps each field takes, and the fields and columns that this makes.

use std::ops::Range;
use std::sync::Arc;

use crate::access::prefix_sums;
use crate::buffer::Buffer;
use crate::column::{Column, Data, OnMissing};
use crate::error::{Error, Result};
use crate::limits::Limits;
use crate::recipe::staged::Staged;
use crate::schema::{Annotation, DType, Derived, Dim, Encoding, Field, Schema};

pub(super) const STEP: &str = "__step__";
pub(super) const VALID: &str = "/valid";

/// One record. Steps are counted over all episodes.
#[derive(Clone)]
pub(super) struct StepPosition {
    pub episode: u64,
    pub steps: Range<u64>,
    pub step: u64,
}

#[derive(Clone, PartialEq)]
pub(super) enum Pick {
    /// The one value of a record that is an episode.
    Episode,
    /// The value of the step itself.
    Own,
    Offsets(Arc<[i64]>),
    /// Those of all steps of the episode.
    All,
}

impl Pick {
    /// The steps, or else the episode.
    pub fn rows(&self, StepPosition { episode, steps, step }: &StepPosition, out: &mut Vec<u64>) {
        out.clear();
        match self {
            Self::Episode => out.push(*episode),
            Self::Own => out.push(*step),
            Self::Offsets(offsets) => {
                out.extend(
                    offsets
                        .iter()
                        .map(|&it| step.saturating_add_signed(it).clamp(steps.start, steps.end - 1)),
                );
            }
            Self::All => out.extend(steps.clone()),
        }
    }

    fn is_list(&self) -> bool {
        matches!(self, Self::Offsets(_) | Self::All)
    }
}

/// A field of the source.
pub(super) struct Input {
    pub field: Field,
    pub pick: Pick,
    /// Whether its steps lie in one record, along its first dimension.
    pub has_steps: bool,
}

/// What is done to an input's column once it is decoded.
struct Shaping {
    output: Option<usize>,
    /// The count of its offsets, if they make one array.
    stacked: Option<usize>,
    /// Its default for each step, and how deep in lists those lie.
    filling: Option<(OnMissing, usize)>,
}

pub(super) fn is_geometry(field: &Field) -> bool {
    matches!(field.annotation(), Some(Annotation::Geometry(_)))
}

/// With one more level of steps, or one fewer. Geometry has none, since frames share it.
pub(super) fn with_steps(field: &Field, change: isize) -> Field {
    let derived = field.derived.as_deref().cloned().map(|derived| {
        let parts = derived.parts.iter().map(|part| with_steps(part, change)).collect();
        let objects = derived.objects.map(|(part, width)| (with_steps(&part, change), width));
        Arc::new(Derived { parts, objects, ..derived })
    });
    let steps = if is_geometry(field) { field.steps } else { field.steps.saturating_add_signed(change) };
    Field { steps, derived, ..field.clone() }
}

impl Input {
    fn is_sparse(&self) -> bool {
        self.field.encoding == Some(Encoding::Sparse)
    }

    /// A sparse vector is only ever an item of a list.
    fn is_list(&self) -> bool {
        self.pick.is_list() || (self.has_steps && self.is_sparse())
    }

    /// The field of what is picked, with a level of steps if that is a list.
    fn picked(&self) -> Field {
        let mut field = self.field.clone();
        if self.has_steps && field.steps == 0 {
            field.dims.remove(0);
            field.default.take_if(|default| default.is_array());
            return with_steps(&field, self.is_list().into());
        }
        with_steps(&field, isize::from(self.is_list()) - isize::from(self.has_steps))
    }

    /// Without the default of its steps, if that is filled in last: so that they are not valid, and so that an episode
    /// that lacks the field gets it too.
    fn unfilled(&self) -> Option<Self> {
        let picked = self.picked();
        let is_of_steps = (self.has_steps || matches!(self.pick, Pick::Offsets(_)))
            && picked.steps == usize::from(self.is_list())
            && picked.annotation().is_none();
        picked.default.filter(|it| is_of_steps && !it.is_null()).map(|_| Self {
            field: Field { default: Some(serde_json::Value::Null), ..self.field.clone() },
            pick: self.pick.clone(),
            has_steps: self.has_steps,
        })
    }

    /// The count of its offsets, if its steps make one array.
    fn stacked(&self) -> Option<usize> {
        let (Pick::Offsets(offsets), picked) = (&self.pick, self.picked()) else { return None };
        let is_dense = !picked.dtype.is_string()
            && !self.is_sparse()
            && picked.dims.iter().all(|it| it.fixed().is_some());
        (is_dense && picked.steps == 1).then_some(offsets.len())
    }

    pub fn output(&self) -> Field {
        let picked = self.picked();
        match self.stacked() {
            Some(count) => {
                Field { steps: 0, dims: [&[Dim::Fixed(count)], &picked.dims[..]].concat(), ..picked }
            }
            None => picked,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Output {
    /// Of the input with this number.
    Value(usize),
    Valid(usize),
    Step,
}

pub(super) struct Projection {
    pub inputs: Vec<Input>,
    outputs: Vec<Output>,
    /// For each input.
    shaping: Vec<Shaping>,
    pub staged: Staged,
    pub schema: Arc<Schema>,
}

impl Projection {
    pub fn new(inputs: Vec<Input>, outputs: Vec<Output>, limits: Limits) -> Result<Self> {
        check_along(&inputs)?;
        let unfilled: Vec<Option<Input>> = inputs.iter().map(Input::unfilled).collect();
        let read = inputs.iter().zip(&unfilled).map(|(input, unfilled)| unfilled.as_ref().unwrap_or(input));
        // Steps that are a dimension of one encoded value cannot be picked before it is decoded.
        let forms = read.map(|it| (&it.field, (!it.has_steps || it.field.steps > 0).then(|| it.picked())));
        let staged = Staged::new(&forms.collect::<Vec<_>>(), limits)?;
        if let Some(field) = staged.drawn_early() {
            let error = Error::schema("frames in steps of steps cannot share a random crop or flip");
            return Err(error.remedy("Declare the image with no random choice").in_field(&field.name));
        }
        let field = |output: &Output| match *output {
            Output::Value(nth) => inputs[nth].output(),
            Output::Valid(nth) => {
                let count = if let Pick::Offsets(offsets) = &inputs[nth].pick { offsets.len() } else { 0 };
                Field::plain(&format!("{}{VALID}", inputs[nth].field.name), DType::Bool, &[count])
            }
            Output::Step => Field::plain(STEP, DType::Int64, &[]),
        };
        let schema = Arc::new(Schema { fields: outputs.iter().map(field).collect() });
        let shape = |(nth, input): (usize, &Input)| {
            let filling = unfilled[nth].as_ref().map(|_| input.picked()).map(|it| {
                let filling = OnMissing::new(it.default.as_ref(), it.dtype, &it.dims);
                filling.map(|filling| (filling, it.steps)).map_err(|error| error.in_field(&it.name))
            });
            let output = outputs.iter().position(|it| *it == Output::Value(nth));
            Ok(Shaping { output, stacked: input.stacked(), filling: filling.transpose()? })
        };
        let shaping = inputs.iter().enumerate().map(shape).collect::<Result<_>>()?;
        Ok(Self { inputs, outputs, shaping, staged, schema })
    }

    /// For each early field.
    pub fn early_inputs(&self) -> impl Iterator<Item = &Input> {
        self.staged.early.iter().map(|it| &self.inputs[it.1])
    }

    /// From the values that were picked for each early field, end to end, to a row for each place.
    pub fn grouped(&self, picked: Vec<Column>, places: &[StepPosition]) -> Vec<Column> {
        let group = |(items, input): (Column, &Input)| {
            let count = |place: &StepPosition| match &input.pick {
                Pick::Offsets(offsets) => offsets.len() as u64,
                Pick::All => place.steps.end - place.steps.start,
                _ => 1,
            };
            let ends = || prefix_sums(places.iter().map(count)).into_iter().map(|it| it as i64).collect();
            if input.is_list() { Column::list(ends(), items) } else { items }
        };
        picked.into_iter().zip(self.early_inputs()).map(group).collect()
    }

    /// From a finished column for each input.
    pub fn columns(&self, finished: Vec<Column>, places: &[StepPosition]) -> Result<Vec<Column>> {
        let flags = |nth: usize| {
            let (Pick::Offsets(offsets), Data::List { items, .. }) =
                (&self.inputs[nth].pick, &finished[nth].data)
            else {
                unreachable!("only offsets can be valid")
            };
            let within = |place: &StepPosition, offset| {
                place.step.checked_add_signed(offset).is_some_and(|it| place.steps.contains(&it))
            };
            let all =
                places.iter().flat_map(|place| offsets.iter().map(move |&offset| within(place, offset)));
            let flags: Vec<u8> =
                all.enumerate().map(|(at, within)| (within && !items.is_missing(at)).into()).collect();
            let (shape, values) = (vec![offsets.len()], Buffer::copy_of(&flags));
            Column::of(places.len(), Data::Dense { dtype: DType::Bool, shape, values })
        };
        let added = |output: &Output| match *output {
            Output::Value(_) => None,
            Output::Valid(nth) => Some(flags(nth)),
            Output::Step => {
                let numbers: Vec<u64> = places.iter().map(|place| place.step - place.steps.start).collect();
                Some(Column::scalars(DType::Int64, Buffer::copy_of(&numbers)))
            }
        };
        let mut columns: Vec<Option<Column>> = self.outputs.iter().map(added).collect();
        for (mut column, shaping) in finished.into_iter().zip(&self.shaping) {
            let Some(at) = shaping.output else { continue };
            if let Some((filling, depth)) = &shaping.filling {
                column = column.within(*depth, &mut |steps| filling.apply(steps)).into_result()?;
            }
            columns[at] = Some(shaping.stacked.into_iter().fold(column, stacked));
        }
        Ok(columns.into_iter().flatten().collect())
    }
}

/// Rows are dropped together with the boxes of their own step.
fn check_along(inputs: &[Input]) -> Result<()> {
    for boxes in inputs {
        let along = boxes.field.annotation().map(Annotation::along).unwrap_or_default();
        if let Some(other) = inputs.iter().find(|it| along.contains(&it.field.name) && it.pick != boxes.pick)
        {
            let error = Error::schema(format!("it is along {:?}, but takes other steps", boxes.field.name));
            return Err(error.remedy("Give both the same offsets").in_field(&other.field.name));
        }
    }
    Ok(())
}

/// Lists of `count` dense items as arrays. A missing item is zeros, and a row is missing if all its items are.
fn stacked(lists: Column, count: usize) -> Column {
    let Data::List { items, .. } = lists.data else { unreachable!("offsets give lists") };
    let missing = items.missing.chunks_exact(count).map(|flags| !flags.contains(&false)).collect();
    let Data::Dense { dtype, shape, values } = items.data else {
        unreachable!("its field has a fixed shape")
    };
    Column::of(lists.len, Data::Dense { dtype, shape: [&[count], &shape[..]].concat(), values })
        .with_missing(missing)
}
