//! Reading a dataset in order to write it: stored bytes stay as they are unless they must change.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use super::WriteOptions;
use crate::access::BatchReader;
use crate::batch::Batch;
use crate::buffer::Buffer;
use crate::codec::lists_of_msgpack;
use crate::column::{Column, Data};
use crate::dataset::{Dataset, ForArrow, Inference};
use crate::decode::{Query, storage};
use crate::error::{Error, Partial, Result};
use crate::recipe::Recipe;
use crate::record::writing::{Records, Writable, whole};
use crate::record::{FieldStorage, Format, KEY_FIELD, MemberField, MemberNote, PLACEHOLDER};
use crate::schema::arrow_types::ArrowColumn;
use crate::schema::{
    DType, Declaration, Dim, Encoding, Field, FieldPlace, Image, LIST_PREFIX, MetadataFields, Raw, Resolver,
    StoredField,
};

/// What becomes of a column that was read.
#[derive(Clone, Copy, PartialEq)]
enum Use {
    Keep,
    /// It only made the records into samples: their numbers, or an empty member.
    Drop,
    /// It was a tar member that stands for another field, in this encoding.
    Restore(Option<Encoding>),
}

/// A field to read, and the one that it becomes.
struct FieldCopy {
    read: Field,
    written: StoredField,
    usage: Use,
}

/// Which fields to read from a dataset, and what each becomes in the written file.
pub(crate) struct CopyPlan {
    /// The files that are read, and a batch with no records.
    pub sources: Vec<PathBuf>,
    pub empty: Batch,
    /// Of the members that go from one archive to another as they are.
    pub note: Option<MemberNote>,
    uses: Vec<Use>,
    fields: Arc<[StoredField]>,
}

impl CopyPlan {
    /// With the dataset to read. The sources of the writer's declarations are the dataset's fields.
    pub fn new(dataset: &Dataset, target: &Writable, options: &WriteOptions) -> Result<(Self, Dataset)> {
        let (asked, fields) = (options.fields.as_ref(), to_read(dataset, target, options)?);
        let (source, target) = (&*dataset.files.format, target.format);
        let is_plain = |field: &Field| field.encoding.is_none() && field.guessed_dtype;
        let needs_all =
            (source.has_members() && target.has_members()) || !dataset.schema().fields.iter().all(is_plain);
        let sample = if needs_all { dataset.full_sample()? } else { dataset.sample.clone() };
        let chooser = Chooser { dataset, sample: &sample, source, target };
        let read_note = || source.has_members().then(|| dataset.files.member_note()).flatten();
        let note = (!target.has_members() && asked.is_none()).then(read_note).flatten();
        let mut copies = Vec::new();
        for (field, kept) in &fields {
            if let Some(kept) = kept {
                let written = as_column(field, kept.clone());
                copies.push(FieldCopy { read: field.clone(), written, usage: Use::Keep });
                continue;
            }
            let uses =
                asked.map(|asked| asked.using(&field.name, |name| dataset.schema().field(name).is_some()));
            let note = note.as_ref().filter(|_| field.name == field.source && !chooser.is_declared(field));
            match (uses, note) {
                (Some(uses), _) if uses.is_empty() => {}
                // Rows are dropped from the values, so their stored form is of no use.
                _ if dataset.schema().is_along(field) => copies.push(chooser.decoded(field)),
                (Some(uses), _) => {
                    copies.push(chooser.choose(field, uses.iter().any(|it| wants_values(it, field))))
                }
                (_, Some(note)) if let Some(member) = note.member(&field.source) => {
                    let is_same = |it: &FieldCopy| {
                        it.usage == Use::Restore(None) && it.written.name == member.field.name
                    };
                    match copies.iter().position(is_same) {
                        Some(at) => copies[at].read = chooser.either(&copies[at].read, field)?,
                        None => copies.push(restored(field, member)),
                    }
                }
                (_, Some(note))
                    if dataset.plan.query.all
                        && (field.source == PLACEHOLDER
                            || (field.source == KEY_FIELD && note.is_numbered)) =>
                {
                    copies.push(FieldCopy { usage: Use::Drop, ..chooser.decoded(field) })
                }
                _ => {
                    copies.extend(chooser.parts(field).unwrap_or_else(|| vec![chooser.choose(field, false)]))
                }
            }
        }
        let all = dataset.plan.query.all && asked.is_none();
        let kept = target.has_members().then(read_note).flatten().map(|mut note| {
            let is_untouched = |name: &str| {
                asked.is_none_or(|asked| {
                    asked.get(name).is_some_and(|it| it.source.as_deref() == Some(name) && it.is_bare())
                })
            };
            let members = copies.iter().filter(|it| it.written.is_member).map(|it| it.written.name.as_str());
            let copied: HashSet<&str> = members.filter(|name| is_untouched(name)).collect();
            note.members.retain(|extension, _| copied.contains(extension.as_str()));
            note.is_numbered &= all;
            note
        });
        let query = Query {
            fields: copies.iter().map(|it| it.read.clone()).collect(),
            all,
            ..dataset.plan.query.clone()
        };
        let read = dataset.asking(query)?;
        let plan = Self {
            sources: sources(dataset).collect(),
            empty: read.plan.empty(),
            note: kept,
            uses: copies.iter().map(|it| it.usage).collect(),
            fields: copies.into_iter().filter(|it| it.usage != Use::Drop).map(|it| it.written).collect(),
        };
        Ok((plan, read))
    }

    /// With what to read. Records that a recipe has put together are written as values, but image and audio files stay as they are.
    pub fn of_recipe(
        recipe: &Recipe,
        target: &Writable,
        options: &WriteOptions,
    ) -> Result<(Self, BatchReader)> {
        let (reader, source, asked) = (&recipe.reader, &recipe.reader.source, options.fields.as_ref());
        if let Some(dataset) = recipe.selected_from() {
            let (plan, read) = Self::new(dataset, target, options)?;
            return Ok((plan, reader.of(source.select(&read.schema().fields)?)));
        }
        let form = |field: &Field| {
            let uses =
                asked.map(|asked| asked.using(&field.name, |name| source.schema().field(name).is_some()));
            let mut stored = recipe.datasets.iter().filter_map(|dataset| dataset.schema().field(&field.name));
            let stays = stored.all(is_media_file) && !uses.iter().flatten().any(|it| wants_values(it, field));
            field.undecoded().filter(|_| stays).unwrap_or_else(|| field.clone())
        };
        let read = source.select(&source.schema().fields.iter().map(form).collect::<Vec<_>>())?;
        let decoded_as = |field: &Field| match source.schema().field(&field.name) {
            Some(own) if field.is_undecoded => {
                // A window's steps of one shape are one array, but their files are a list.
                let dims = own.dims.iter().skip(field.steps.saturating_sub(own.steps)).cloned().collect();
                of_stored_bytes(&Field { steps: field.steps, dims, ..own.clone() })
            }
            _ => encoded_again(field, true),
        };
        let written = |(field, kept): (&Field, Option<ArrowColumn>)| match kept {
            Some(kept) if target.holds_arrow() && !options.changes(&field.name) => as_column(field, kept),
            _ => StoredField {
                is_feature_list: field.steps > 0,
                is_from_other_format: true,
                decoded_as: decoded_as(field),
                ..StoredField::of_field(field)
            },
        };
        let plan = Self {
            sources: recipe.datasets.iter().flat_map(sources).collect(),
            empty: read.read(&[], None, &mut Buffer::default())?.batch,
            note: None,
            uses: vec![Use::Keep; read.schema().fields.len()],
            fields: read.schema().fields.iter().zip(recipe.arrow_columns()?).map(written).collect(),
        };
        Ok((plan, reader.of(read)))
    }

    /// A column beyond the fields is a loader's `__valid__`.
    pub fn records(&self, mut batch: Batch, first: u64) -> Result<Records> {
        if let Some(Column { data: Data::Dense { values: valid, .. }, .. }) =
            batch.columns.get(self.uses.len())
            && valid.contains(&0)
        {
            let rows = (0..batch.len).filter(|&row| valid[row] != 0).map(|row| (&batch, row..row + 1));
            batch = batch.joined(&rows.collect::<Vec<_>>());
        }
        let is_number = |key: &[u8]| key.iter().all(u8::is_ascii_digit);
        let mut dropped = batch.columns.iter().zip(&self.uses).filter(|(_, usage)| **usage == Use::Drop);
        if !dropped.all(|(column, _)| column.each_string().all(is_number)) {
            let error = Error::schema("the first shard has only numbers for keys, but a later one has names");
            return Err(error.remedy("Convert them apart, or select the fields by name").in_field(KEY_FIELD));
        }
        let kept = batch.columns.into_iter().zip(&self.uses).filter(|(_, usage)| **usage != Use::Drop);
        let finish = |((column, usage), field): ((Column, &Use), &StoredField)| {
            let column = match usage {
                Use::Restore(Some(Encoding::MessagePack)) => lists_of_msgpack(&column, field),
                Use::Restore(_) => Partial::whole(column),
                _ => return Ok(column),
            };
            whole(column.then(|column| column.convert(field, true)), first, &field.name)
        };
        let columns = kept.zip(self.fields.iter()).map(finish).collect::<Result<_>>()?;
        Ok(Records { first, len: batch.len, fields: self.fields.clone(), columns })
    }
}

/// The fields that are written, each with its stored column if the target takes that as it is.
fn to_read(dataset: &Dataset, target: &Writable, options: &WriteOptions) -> Result<Vec<ForArrow>> {
    let (schema, is_changed) = (dataset.schema(), &|name: &str| options.changes(name));
    let mut fields = schema.fields.clone();
    if let Some(asked) = &options.fields {
        fields.retain(|field| !asked.using(&field.name, |name| schema.field(name).is_some()).is_empty());
        let has_all = dataset.options.fields.is_none() && dataset.sample.survey.arrow.is_some();
        for source in asked.0.iter().map(|(name, it)| it.source.as_deref().unwrap_or(name)) {
            if has_all && fields.iter().all(|it| it.name != source) {
                fields.extend(dataset.any_field(source).ok().filter(Field::is_parent));
            }
        }
    }
    match (target.holds_arrow(), &options.fields) {
        (true, None) => dataset.all_for_arrow(is_changed),
        (true, Some(_)) => dataset.for_arrow(&fields, false, is_changed),
        (false, _) => Ok(fields.into_iter().map(|field| (field, None)).collect()),
    }
}

fn as_column(field: &Field, kept: ArrowColumn) -> StoredField {
    StoredField { arrow: Some(Arc::new(kept)), ..StoredField::of_field(field) }
}

fn sources(dataset: &Dataset) -> impl Iterator<Item = PathBuf> {
    dataset.files.sources.iter().map(|source| match &source.path {
        path if source.is_remote() => path.clone(),
        path if path.as_os_str() == "-" => "/dev/stdin".into(),
        path => dataset.files.base.join(path),
    })
}

/// Whether its stored files show just what it gives.
fn is_media_file(field: &Field) -> bool {
    (field.image().is_some_and(|it| it.upright != Some(true) && !it.moves())
        || field.audio().is_some_and(|it| !it.transforms()))
        && field.derived.is_none()
        && !field.transforms_image()
        && field.stored_dtype.is_none_or(|it| it == field.dtype)
        && field.default.as_ref().is_none_or(|it| it.is_null())
}

/// What reads a field's stored bytes as it did, once they are copied.
fn of_stored_bytes(field: &Field) -> Option<Declaration> {
    // What a sample of the bytes showed, the bytes show again, and later ones may differ from it.
    let is_evident = field.guessed_dtype
        && field.image().is_none_or(|it| it.upright.is_none() && field.guessed_shape)
        && matches!(field.encoding, Some(Encoding::Image(_) | Encoding::TensorProto));
    let declaration = Declaration { source: None, default: None, ..field.declaration() };
    Some(declaration).filter(|it| it.encoding.is_some() && !is_evident)
}

/// The encoding that a field's values get again. `has_members` says that NumPy files and integers were only how a tar
/// archive holds numbers.
fn encoded_again(field: &Field, has_members: bool) -> Option<Declaration> {
    let encoding = match field.encoding? {
        Encoding::Image(_) => (matches!(field.dtype, DType::UInt8 | DType::UInt16)
            && !field.is_model_input()
            && field.dims.len() == 3)
            .then_some(Encoding::Image(Image::AS_STORED))?,
        Encoding::Audio(audio) => Encoding::Audio(audio.of_written()),
        Encoding::Duration => return None,
        Encoding::Raw(_) => Encoding::Raw(Raw::PLAIN),
        Encoding::Zlib(_) => Encoding::Zlib(Raw::PLAIN),
        Encoding::Npy | Encoding::Integer if has_members => return None,
        encoding => {
            Some(encoding).filter(|&it| it != Encoding::Sparse && !holds_strings(it, Some(field.dtype)))?
        }
    };
    let (source, default, stored_dtype, stored_as) = Default::default();
    Some(Declaration {
        source,
        default,
        stored_dtype,
        stored_as,
        encoding: Some(encoding),
        ..field.declaration()
    })
}

/// Whether a writer's declaration is about the decoded value of `field`.
fn wants_values(declaration: &Declaration, field: &Field) -> bool {
    match (declaration.encoding, declaration.dtype) {
        (Some(encoding), dtype) => holds_strings(encoding, dtype) || changes_encoding(declaration, field),
        (None, Some(dtype)) => dtype != DType::Bytes,
        (None, None) => declaration.dims.is_some(),
    }
}

/// Whether the stored bytes of an array would be misread under a writer's declaration.
fn changes_encoding(declaration: &Declaration, field: &Field) -> bool {
    let Some((wanted, stored)) = declaration.encoding.zip(field.encoding) else { return false };
    match wanted {
        _ if stored.is_document() => false,
        // It is read from the stored file.
        Encoding::Duration => false,
        // Raw bytes do not say what their elements are.
        Encoding::Raw(_) | Encoding::Zlib(_) => {
            wanted != stored
                || declaration.stored_dtype.or(declaration.dtype).unwrap_or(field.dtype)
                    != field.stored_dtype.unwrap_or(field.dtype)
        }
        _ => wanted.name() != stored.name(),
    }
}

/// Arrays of strings could not be told from their stored bytes, so they are written decoded.
fn holds_strings(encoding: Encoding, dtype: Option<DType>) -> bool {
    matches!(encoding, Encoding::Npy | Encoding::TensorProto) && dtype.is_some_and(DType::is_string)
}

fn restored(field: &Field, member: &MemberField) -> FieldCopy {
    let encoding = member.encoding.filter(|it| *it != Encoding::MessagePack);
    let (dtype, dims) = match encoding {
        Some(_) => (member.field.dtype, member.field.shape()),
        None => (DType::Bytes, Vec::new()),
    };
    let read = Field {
        dtype,
        dims,
        encoding,
        steps: 0,
        stored_dtype: None,
        guessed_dtype: false,
        guessed_shape: false,
        ..field.clone()
    };
    FieldCopy { read, written: member.field.clone(), usage: Use::Restore(member.encoding) }
}

/// Decides for each field whether its stored bytes are copied or its values are decoded.
struct Chooser<'a> {
    dataset: &'a Dataset,
    sample: &'a Inference,
    source: &'a dyn Format,
    target: &'a dyn Format,
}

impl Chooser<'_> {
    fn declaration(&self, field: &Field) -> Option<Declaration> {
        self.dataset.options.fields.as_ref()?.get(&field.name)
    }

    /// Whether the user said more of it than its name.
    fn is_declared(&self, field: &Field) -> bool {
        self.dataset.is_declared(field)
    }

    /// Whether its integers are text only on their way out of a column of decimals.
    fn is_decimal(&self, field: &Field) -> bool {
        let stored = self.sample.survey.of(field).and_then(|it| it.stored_field.as_ref());
        stored.is_some_and(|it| it.dtype == DType::Str && it.encoding() == Some(Encoding::Integer))
    }

    fn copy(&self, read: Field, original: &Field) -> FieldCopy {
        let observed = self.sample.survey.of(&read).filter(|_| read.derived.is_none());
        let has_steps = observed.is_some_and(|it| it.stream.is_some())
            || self.declaration(original).is_some_and(|it| it.steps > 0);
        let mut written = StoredField::of_field(&read);
        if has_steps && written.steps == 0 && written.dims.first() == Some(&Dim::Any) {
            written.steps = written.dims.drain(..1).len();
        }
        written.is_feature_list = (written.is_feature_list || has_steps) && written.steps > 0;
        let stored_field = observed
            .and_then(|it| it.stored_field.as_ref())
            .filter(|it| (it.dtype, it.rank()) == (read.dtype, written.rank()));
        written.is_from_other_format = !self.source.has_members();
        written.time_type = stored_field.and_then(|it| it.time_type.clone());
        FieldCopy { read, written, usage: Use::Keep }
    }

    /// A stored field with neither metadata nor guesses about its bytes.
    fn as_stored(&self, name: &str, source: &str, place: FieldPlace) -> Option<Field> {
        let described = &MetadataFields::new();
        let resolver = self.dataset.options.resolver(&self.dataset.files, self.sample);
        let prefix = if place == FieldPlace::Steps { LIST_PREFIX } else { "" };
        Resolver { described, decode: false, ..resolver }
            .field(name, &Declaration::stored(format!("{prefix}{source}")))
            .ok()
    }

    /// One field again, for the members that its audio files of several formats became.
    fn either(&self, first: &Field, other: &Field) -> Result<Field> {
        let resolver = self.dataset.options.resolver(&self.dataset.files, self.sample);
        resolver.field(&first.name, &Declaration::stored(format!("{};{}", first.source, other.source)))
    }

    /// What TFDS stores for a field that its metadata puts together, or widens.
    fn parts(&self, field: &Field) -> Option<Vec<FieldCopy>> {
        let is_listed = field.dims.iter().any(|dim| matches!(dim, Dim::Listed { .. }));
        let is_split = is_listed || field.row_lengths().next().is_some();
        let is_widened = field.encoding.is_none()
            && (field.dtype == DType::Float64
                || (field.dtype == DType::UInt64 && self.target.holds_examples()));
        if field.guessed_dtype
            || self.is_declared(field)
            || !self.source.holds_examples()
            || !(is_split || is_widened)
        {
            return None;
        }
        let mut sources = field.declaration().stored_parts();
        sources.dedup();
        let part =
            |source: &String| {
                let ending = source.rfind('/').filter(|_| is_split).map_or("", |at| &source[at..]);
                Some(self.copy(
                    self.as_stored(&format!("{}{ending}", field.name), source, FieldPlace::Value)?,
                    field,
                ))
            };
        sources.iter().map(part).collect()
    }

    fn choose(&self, field: &Field, wants_values: bool) -> FieldCopy {
        let (is_declared, is_member) = (self.is_declared(field), self.source.has_members());
        let is_same_member = is_member
            && self.target.has_members()
            && !is_declared
            && field.name == field.source
            && field.origin.is_none();
        let found = |encoding: &Encoding| self.sample.survey.of(field)?.content.of(encoding);
        let is_turned = self
            .declaration(field)
            .is_some_and(|it| it.as_image().is_some_and(|it| it.upright == Some(true)));
        let is_packed = storage(field, &|name| self.source.storage(name)) == FieldStorage::Packed;
        let keeps_bytes = match field.encoding {
            _ if field.derived.is_some() || is_turned || field.image().is_some_and(Image::moves) => false,
            _ if wants_values || field.default.as_ref().is_some_and(|it| !it.is_null()) => false,
            _ if self.target.holds_json() && field.image().is_none() => false,
            _ if is_same_member => field.source != KEY_FIELD && field.place != FieldPlace::File,
            _ if is_packed => false,
            None | Some(Encoding::Sparse) => false,
            // These are how a tar archive holds numbers, and documents stay bytes anyway.
            Some(Encoding::Npy | Encoding::Integer) if is_member => false,
            Some(Encoding::Integer) if self.is_decimal(field) => false,
            Some(encoding) if encoding.is_document() => false,
            Some(_) if !is_declared => true,
            Some(Encoding::Image(_)) => {
                !field.transforms_image() && field.stored_dtype.is_none_or(|it| it == field.dtype)
            }
            Some(Encoding::Audio(audio)) => !audio.transforms(),
            Some(Encoding::Duration) => false,
            Some(Encoding::Raw(_) | Encoding::Zlib(_)) => field.stored_dtype.is_none(),
            Some(encoding) => found(&encoding).is_none_or(|guess| guess.dtype == field.dtype),
        };
        let stored = keeps_bytes.then(|| self.as_stored(&field.name, &field.source, field.place)).flatten();
        let Some(stored) = stored.filter(|it| it.dtype.is_string()) else {
            let mut copy = self.decoded(field);
            copy.written.decoded_as.take_if(|_| wants_values);
            return copy;
        };
        let mut copy = self.copy(Field { default: field.default.clone(), ..stored }, field);
        copy.written.decoded_as = of_stored_bytes(field).filter(|_| !is_packed);
        copy.written.is_member = is_same_member;
        copy
    }

    /// Its values, with the encoding that they get again.
    fn decoded(&self, field: &Field) -> FieldCopy {
        let mut copy = self.copy(field.clone(), field);
        copy.written.decoded_as = encoded_again(field, self.source.has_members() || self.is_decimal(field));
        copy
    }
}
