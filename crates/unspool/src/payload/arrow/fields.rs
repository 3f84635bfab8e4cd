//! The fields that an Arrow schema states, with our notes and Hugging Face's features.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use arrow_array::new_empty_array;
use arrow_schema::{DataType, Field, FieldRef, SchemaRef};
use serde_json::Value as Json;
use twox_hash::XxHash3_128;

use crate::column::{NOTE, import};
use crate::error::{Error, Result};
use crate::schema::arrow_types::{ArrowColumn, WHOLE, decimal, innermost, is_file, locate, members};
use crate::schema::{DType, Declaration, Encoding, StoredField, hugging_face};

pub(crate) struct Fields {
    pub schema: SchemaRef,
    /// One for each column. Then one more for each that may be nested, which reads it whole.
    pub roots: Vec<Root>,
    /// The root that has each field, and which of its fields it is.
    pub places: HashMap<String, (usize, usize)>,
    features: Json,
    digest: OnceLock<u128>,
    /// The one that made it.
    pub process: u32,
}

/// A column at the top of the schema.
pub(crate) struct Root {
    pub arrow: FieldRef,
    /// Its number in the schema.
    pub column: usize,
    /// Several if it has structs in it. One of a type that is not supported fails only when it is read.
    pub fields: Vec<StoredField>,
    /// For each field.
    pub kinds: Vec<Kind>,
    /// Whether its first values are bytes that show no encoding.
    pub is_plain: OnceLock<bool>,
    /// The first dictionary of an ordered column, in a container that has those apart from the rows.
    pub categories: OnceLock<Option<Vec<String>>>,
}

/// What reading must know of a field beyond its dtype.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Plain,
    /// Arrow's null type, perhaps in lists.
    Untyped,
    /// The content of files, whose paths are this field of its root.
    File {
        paths: usize,
    },
    /// Decimals without a fraction, with more digits than int64 is sure to hold.
    LongIntegers,
}

impl Fields {
    pub fn of(schema: &SchemaRef) -> Result<Self> {
        if let Some(column) = schema.fields().iter().find(|it| it.name().starts_with(WHOLE)) {
            let error = Error::format("a column's name starts with a zero byte").in_field(column.name());
            return Err(error.remedy("Rename it, unless the file is damaged"));
        }
        let features = hugging_face::features(schema);
        let columns = schema.fields().iter().enumerate();
        let mut roots: Vec<Root> =
            columns.clone().map(|(at, it)| Root::new(at, it, &features[it.name()])).collect();
        // Where one file has only nulls, another may have structs.
        for (column, arrow) in
            columns.filter(|(_, it)| members(it).is_some() || innermost(it).0.data_type().is_null())
        {
            let name = format!("{WHOLE}{}", arrow.name());
            roots.push(Root {
                fields: vec![StoredField::new(&name, DType::Bytes, 0, &[])],
                kinds: vec![Kind::Plain],
                arrow: Arc::new((**arrow).clone().with_name(name)),
                column,
                is_plain: OnceLock::new(),
                categories: OnceLock::new(),
            });
        }
        let mut places = HashMap::new();
        for (index, root) in roots.iter().enumerate() {
            for (nth, field) in root.fields.iter().enumerate() {
                if places.insert(field.name.clone(), (index, nth)).is_some() {
                    return Err(Error::format("two columns have this name")
                        .in_field(field.name.trim_start_matches(WHOLE)));
                }
            }
        }
        Ok(Self {
            schema: schema.clone(),
            roots,
            places,
            features,
            digest: OnceLock::new(),
            process: std::process::id(),
        })
    }

    /// Whether rows of both files can be read as if they were of one. A shuffle asks this for each row.
    #[inline]
    pub fn is_like(&self, other: &Self) -> bool {
        std::ptr::eq(self, other) || self.digest() == other.digest()
    }

    fn digest(&self) -> u128 {
        *self.digest.get_or_init(|| {
            let roots: Vec<_> =
                self.roots.iter().map(|root| (root.arrow.data_type(), &root.fields)).collect();
            XxHash3_128::oneshot(format!("{roots:?}").as_bytes())
        })
    }

    /// The roots that give a field for each member.
    pub fn columns(&self) -> &[Root] {
        &self.roots[..self.schema.fields().len()]
    }

    /// Where the values of a field are. Nulls or empty lists stand for any member of what other files have there.
    pub fn place(&self, name: &str) -> Option<(usize, usize)> {
        let parents = name.rmatch_indices('/').filter_map(|(at, _)| self.places.get(&name[..at]));
        let mut untyped = parents.filter(|(root, nth)| self.roots[*root].kinds[*nth] == Kind::Untyped);
        self.places.get(name).or_else(|| untyped.next()).copied()
    }

    pub fn column(&self, index: usize) -> ArrowColumn {
        let field = self.roots[index].arrow.clone();
        let feature = self.features.get(field.name()).cloned();
        ArrowColumn { feature, field, metadata: None, categories: Arc::default() }
    }

    /// The column of this name, or else the member of one.
    pub fn part(&self, name: &str) -> Option<ArrowColumn> {
        let place = self.places.get(name).or_else(|| self.places.get(&format!("{WHOLE}{name}")));
        let column = place.map(|place| self.roots[place.0].column);
        let among =
            column.map_or_else(|| self.schema.fields().clone(), |at| [self.roots[at].arrow.clone()].into());
        let (root, part, lists) = locate(&among, name)?;
        if let Some(column) = column.filter(|_| root.name() == name) {
            return Some(self.column(column));
        }
        let path = name[root.name().len() + 1..].split('/');
        let feature = path.fold(&self.features[root.name()], |feature, name| &feature[name]);
        let feature = Some(feature).filter(|it| lists == 0 && !it.is_null()).cloned();
        // It is missing where its struct is.
        let own = part.clone().with_nullable(true);
        // A parent is one document, with the lists that it lies in.
        let in_list = |item: Field, _| Field::new_list(name, item.with_name("element"), true);
        let own = (0..lists).filter(|_| members(part).is_some()).fold(own, in_list);
        Some(ArrowColumn { feature, ..ArrowColumn::of(own) })
    }

    /// The same for a field with no struct in its type. One that we wrote has none, since its note says all.
    pub fn leaf(&self, name: &str) -> Option<ArrowColumn> {
        self.part(name).filter(|it| members(&it.field).is_none() && !it.field.metadata().contains_key(NOTE))
    }
}

impl Root {
    fn new(column: usize, arrow: &FieldRef, feature: &Json) -> Self {
        let mut fields: Vec<StoredField> = match import(arrow, &*new_empty_array(arrow.data_type())) {
            Ok(imported) => imported.into_iter().map(|(stored_field, _)| stored_field).collect(),
            Err(_) => vec![StoredField::new(arrow.name(), DType::Bytes, 0, &[])],
        };
        let alone = [arrow.clone()].into();
        let kind = |field: &StoredField| match locate(&alone, &field.name)
            .map(|it| innermost(it.1).0.data_type())
        {
            Some(DataType::Null) => Kind::Untyped,
            Some(DataType::Struct(members)) if is_file(members) => {
                let paths = fields.iter().position(|it| it.name.strip_suffix("/path") == Some(&field.name));
                paths.map_or(Kind::Plain, |paths| Kind::File { paths })
            }
            Some(kind) if matches!(decimal(kind), Some((19.., 0))) => Kind::LongIntegers,
            _ => Kind::Plain,
        };
        let kinds = fields.iter().map(kind).collect();
        let is_noted = arrow.metadata().contains_key(NOTE) && fields.len() == 1;
        for field in &mut fields {
            let (path, steps) =
                (field.name.strip_prefix(arrow.name().as_str()).unwrap_or_default(), field.rank());
            let leaf = hugging_face::leaf(feature, path);
            field.class_names = field.class_names.take().or_else(|| hugging_face::class_names(leaf));
            if is_noted {
                continue;
            }
            let is_integer = |part: &Field| matches!(decimal(innermost(part).0.data_type()), Some((_, 0)));
            let integers = locate(&alone, &field.name).filter(|it| steps < 2 && is_integer(it.1)).map(|_| {
                Declaration { steps, ..Declaration::encoded(Encoding::Integer).dtype(DType::Int64).shape([]) }
            });
            field.decoded_as =
                field.decoded_as.take().or(integers).or_else(|| hugging_face::image(leaf, steps));
        }
        Self {
            arrow: arrow.clone(),
            column,
            fields,
            kinds,
            is_plain: OnceLock::new(),
            categories: OnceLock::new(),
        }
    }

    /// Whether it has structs that only its own type can put together again, as a note does for ours.
    pub fn is_nested(&self) -> bool {
        let is_ours = self.arrow.metadata().contains_key(NOTE) && self.fields.len() == 1;
        members(&self.arrow).is_some_and(|members| !is_ours || is_file(members))
    }
}
