//! The values that dictionary-encoded columns refer to, as they stand at some point of a stream.

use std::collections::HashMap;

use arrow_array::{Array, ArrayRef, make_array};
use arrow_schema::{DataType, Field, Schema};

use super::arrays::ArrayReader;
use super::batch::BatchRows;
use super::buffers::Decompressors;
use super::layout::{Layout, children};
use super::messages::{Kind, MOST_LOADED, Message, Messages};
use crate::column::categories;
use crate::error::{Error, Result};
use crate::limits::Limits;
use crate::payload::arrow::{Columnar, Fields, HasCategories};
use crate::schema::arrow_types::is_ordered_text;

#[expect(deprecated, reason = "the schema's reader gives the id no other way")]
pub(super) fn id_of(field: &Field) -> Option<i64> {
    field.dict_id()
}

/// The dictionaries that a schema has.
#[derive(Default)]
pub(super) struct Encodings {
    /// By id.
    values: HashMap<i64, Field>,
    /// Whether the values of one refer to another.
    pub are_nested: bool,
}

impl Encodings {
    pub fn of(schema: &Schema) -> Self {
        let mut all = Self::default();
        schema.fields().iter().for_each(|field| all.add(field, false));
        all
    }

    fn add(&mut self, field: &Field, is_within: bool) {
        if let (Some(id), DataType::Dictionary(_, values)) = (id_of(field), field.data_type()) {
            let values = Field::new(field.name(), (**values).clone(), true);
            self.are_nested |= is_within;
            self.add(&values, true);
            self.values.insert(id, values);
        }
        children(field.data_type()).into_iter().for_each(|child| self.add(child, is_within));
    }

    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }
}

impl HasCategories for BatchRows {
    fn categories(&self, root: usize) -> Option<Vec<String>> {
        self.fields().roots[root].categories.get()?.clone()
    }
}

/// By id. A damaged one fails only the columns that have it.
#[derive(Clone, Default)]
pub(super) struct Dictionaries(HashMap<i64, Result<ArrayRef>>);

impl Dictionaries {
    pub fn get(&self, field: &Field) -> Option<&Result<ArrayRef>> {
        self.0.get(&id_of(field)?)
    }

    /// Tells the ordered columns their categories, before a file's first rows.
    pub fn note_categories(&self, fields: &Fields) {
        for root in fields.columns().iter().filter(|root| is_ordered_text(&root.arrow)) {
            root.categories.get_or_init(|| categories(self.get(&root.arrow)?.as_ref().ok()?));
        }
    }

    /// The mean bytes of the values of a field's dictionary.
    pub fn value_size(&self, field: &Field) -> u64 {
        let Some(Ok(values)) = self.get(field) else { return 0 };
        (values.to_data().get_slice_memory_size().unwrap_or(0) / values.len().max(1)) as u64
    }

    /// Takes in the last message of `messages`.
    pub fn read(
        &mut self,
        message: &Message,
        messages: &mut Messages,
        encodings: &Encodings,
        limits: &Limits,
    ) -> Result<()> {
        let Kind::Dictionary { id, is_delta } = message.kind else { return Ok(()) };
        let field = encodings.values.get(&id);
        let field = field.ok_or_else(|| Error::damaged(format!("the schema has no dictionary {id}")))?;
        let body = messages.body(message, MOST_LOADED)?;
        let layout = Layout::read(message, [field].into_iter(), &body, self)?;
        let decode = || {
            limits.check_record(layout.size)?;
            let (root, mut decompressors) = (&layout.roots[0], Decompressors::default());
            let mut reader =
                ArrayReader { body: &body, dictionaries: self, decompressors: &mut decompressors };
            let values = make_array(reader.read(field, root, 0..root.len)?);
            decompressors.finish()?;
            let Some(earlier) = self.0.get(&id).filter(|_| is_delta) else { return Ok(values) };
            arrow_select::concat::concat(&[&*earlier.clone()?, &*values])
                .map_err(|error| Error::damaged(format!("a dictionary cannot be extended: {error}")))
        };
        let values = decode();
        self.0.insert(id, values);
        Ok(())
    }
}
