//! Decoding after some values were picked, so that only those are decoded, and frames of one window share a crop.

use std::ops::Range;
use std::sync::Arc;

use super::along::VisibleBoxes;
use super::finish::{FinishContext, Finisher};
use super::views::{Dependencies, Following, Placements, follows_itself};
use crate::column::{Column, Data};
use crate::error::{Error, Partial, Result};
use crate::limits::Limits;
use crate::record::FieldStorage;
use crate::schema::{Field, FieldPlace};

/// Is called for a row that cannot be decoded. The other rows go on unless it fails.
pub(crate) type OnError<'a> = &'a mut dyn FnMut(usize, Error) -> Result<()>;

pub(crate) struct LateDecoder {
    /// For each field; `None` if it comes finished.
    finishers: Vec<Option<Finisher>>,
    fields: Vec<Field>,
    /// Each field with those that it follows, which come before it.
    order: Vec<(usize, Vec<usize>)>,
    limits: Limits,
}

impl LateDecoder {
    /// What to read in place of a field, if it can be finished from that.
    pub fn parts(field: &Field) -> Option<Vec<Field>> {
        let Some(derived) = &field.derived else {
            return field.undecoded().filter(|_| field.steps < 2 && !field.is_undecoded).map(|it| vec![it]);
        };
        let parts = derived.parts.iter().chain(derived.objects.as_ref().map(|it| &it.0));
        // By its name, a join knows which side has it.
        Some(parts.map(|part| Field { name: field.name.clone(), ..part.clone() }).collect())
    }

    /// Each field with whether it comes as its [`parts`](Self::parts).
    pub fn new(fields: &[(Field, bool)], limits: Limits) -> Result<Self> {
        let is_late =
            |lead: &&Arc<Field>| fields.iter().any(|(it, is_late)| *is_late && it.name == lead.name);
        let alone = |(field, _): &(Field, bool)| {
            let follows = field.follows.iter().filter(is_late).cloned().collect();
            Field { follows, place: FieldPlace::Value, ..field.clone() }
        };
        let alone: Vec<Field> = fields.iter().map(alone).collect();
        let order = Dependencies::new(&alone).map(|dependencies| dependencies.order);
        let order = order.unwrap_or_else(|| (0..fields.len()).map(|nth| (nth, Vec::new())).collect());
        let finisher = |(field, (_, is_late)): (Field, &(Field, bool))| {
            is_late.then(|| Finisher::new(field, &|_| FieldStorage::Inline, &limits)).transpose()
        };
        Ok(Self {
            finishers: alone.iter().cloned().zip(fields).map(finisher).collect::<Result<_>>()?,
            fields: alone,
            order,
            limits,
        })
    }

    /// A column for each field, from the columns of each. Rows have a seed each. With `skips`, bad ones are left out.
    pub fn finish(
        &self,
        parts: Vec<Vec<Column>>,
        seeds: &[u64],
        skips: bool,
        on_error: OnError<'_>,
    ) -> Result<Vec<Column>> {
        let spare = (skips && self.finishers.iter().any(Option::is_some)).then(|| parts.clone());
        let Partial { good: (mut done, mut columns), mut error } = self.attempt(parts, seeds);
        while let Some(found) = error {
            on_error(done, found)?;
            let rest = done + 1..seeds.len();
            let slice = |columns: &Vec<Column>| columns.iter().map(|it| sliced(it, rest.clone())).collect();
            let next = self.attempt(spare.iter().flatten().map(slice).collect(), &seeds[rest.clone()]);
            columns.iter_mut().zip(&next.good.1).for_each(|(all, more)| all.append(more, 0..more.len()));
            (done, error) = (rest.start + next.good.0, next.error);
        }
        Ok(columns)
    }

    /// The rows before the first error.
    fn attempt(&self, mut parts: Vec<Vec<Column>>, seeds: &[u64]) -> Partial<(usize, Vec<Column>)> {
        let placements: Vec<Placements> = parts.iter().map(|_| Placements::default()).collect();
        let (mut len, mut first_error) = (seeds.len(), None);
        for (nth, leads) in &self.order {
            let Some(finisher) = &self.finishers[*nth] else { continue };
            let leads: Vec<&Placements> = leads.iter().map(|&lead| &placements[lead]).collect();
            let follows_itself = follows_itself(&finisher.field);
            let following = Some(Following { leads: &leads, own: &placements[*nth], follows_itself });
            let ctx = FinishContext {
                limits: &self.limits,
                helpers: &[],
                seed_of_row: &|row| seeds[row],
                following,
            };
            let mut own = std::mem::take(&mut parts[*nth]);
            own.iter_mut().for_each(|column| column.truncate(len));
            let Partial { good, error } = finisher.finish_parts(own, len, ctx);
            if let Some(error) = error {
                (len, first_error) = (good.len(), Some(error.in_field(&finisher.field.name)));
            }
            parts[*nth] = vec![good];
        }
        for (nth, boxes) in self.fields.iter().enumerate() {
            let along = boxes.annotation().map(|it| it.along()).unwrap_or_default();
            if along.is_empty() {
                continue;
            }
            let kept =
                VisibleBoxes::of((0..boxes.steps).fold(&parts[nth][0], |column, _| match &column.data {
                    Data::List { items, .. } => items,
                    _ => unreachable!("steps are lists"),
                }));
            for (field, slot) in self.fields.iter().zip(&mut parts) {
                let is_along = field.name == boxes.name || along.contains(&field.name);
                let Some(mut column) = slot.pop_if(|_| is_along) else { continue };
                column.truncate(len);
                let Partial { good, error } =
                    column.within(boxes.steps, &mut |it| kept.apply(it, field, boxes));
                if let Some(error) = error {
                    (len, first_error) = (good.len(), Some(error.in_field(&field.name)));
                }
                slot.push(good);
            }
        }
        let mut columns: Vec<Column> = parts.into_iter().flatten().collect();
        columns.iter_mut().for_each(|column| column.truncate(len));
        Partial { good: (len, columns), error: first_error }
    }
}

fn sliced(column: &Column, rows: Range<usize>) -> Column {
    column.joined([(column, rows)].into_iter())
}
