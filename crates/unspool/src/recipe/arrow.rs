//! A recipe in Arrow, with the types that its sources store.

use std::collections::HashMap;
use std::sync::Arc;

use super::Recipe;
use crate::batch::{ArrowBatches, Cut};
use crate::buffer::Buffer;
use crate::dataset::{ARROW_PIECE_SIZE, Dataset};
use crate::error::Result;
use crate::scan::Pacing;
use crate::schema::Field;
use crate::schema::arrow_types::ArrowColumn;

impl Recipe {
    /// Reads Arrow record batches.
    pub fn arrow(&self) -> Result<ArrowBatches> {
        let (fields, kept): (Vec<Field>, Vec<_>) = match self.selected_from() {
            Some(dataset) => dataset.all_for_arrow(&|_| false)?.into_iter().unzip(),
            None => (Vec::new(), self.arrow_columns()?),
        };
        let reader = match fields.is_empty() || kept.iter().all(Option::is_none) {
            true => self.reader.clone(),
            false => self.reader.of(self.source().select(&fields)?),
        };
        let pacing = Pacing { piece_size: ARROW_PIECE_SIZE, ..reader.pacing };
        let batches = reader.in_order(pacing, Cut::AsDelivered, self.next_pass())?;
        ArrowBatches::new(batches, &reader.source.read(&[], None, &mut Buffer::default())?.batch, &kept)
    }

    /// The dataset whose records it has as they are, if it only chooses and orders them.
    pub(crate) fn selected_from(&self) -> Option<&Dataset> {
        match &self.datasets[..] {
            [dataset] if Arc::ptr_eq(self.source().schema(), &dataset.plan.schema) => Some(dataset),
            _ => None,
        }
    }

    /// For each field, the stored column on which the sources that have it agree.
    pub(crate) fn arrow_columns(&self) -> Result<Vec<Option<ArrowColumn>>> {
        let mut agreed: HashMap<&str, Option<ArrowColumn>> = HashMap::new();
        for dataset in &self.datasets {
            let fields = &dataset.schema().fields;
            for (own, (read, kept)) in fields.iter().zip(dataset.for_arrow(fields, false, &|_| false)?) {
                let is_as_given = (read.encoding, read.is_parent()) == (own.encoding, own.is_parent());
                // A join or a mix leaves values missing.
                let optional = |it: ArrowColumn| ArrowColumn {
                    field: Arc::new((*it.field).clone().with_name("").with_nullable(true)),
                    ..it
                };
                let kept = kept.filter(|_| is_as_given).map(optional);
                agreed
                    .entry(&own.name)
                    .or_insert_with(|| kept.clone())
                    .take_if(|known| Some(&*known) != kept.as_ref());
            }
        }
        Ok(self.schema().fields.iter().map(|field| agreed.remove(field.name()).flatten()).collect())
    }
}
