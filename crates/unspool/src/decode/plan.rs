//! How records become a batch: parse, filter, finish each field.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::Arc;

use super::along::VisibleBoxes;
use super::filter::Condition;
use super::finish::{FinishContext, Finisher};
use super::origins::{Origins, storage};
use super::views::{Dependencies, Following, Placements, follows_itself};
use crate::batch::Batch;
use crate::buffer::Buffer;
use crate::catalog::Files;
use crate::column::Column;
use crate::error::{Error, ErrorKind, Partial, Result};
use crate::limits::Limits;
use crate::record::{FieldStorage, ParseRequest, Parser, Run, Table, WantedField};
use crate::scan::{SkipLog, retry_skipping};
use crate::schema::{Annotation, Encoding, Field, FieldPlace, Schema, Survey};

/// What a plan is made from.
#[derive(Clone, Default)]
pub(crate) struct Query {
    pub fields: Vec<Field>,
    /// Whether those stand for every stored field.
    pub all: bool,
    pub conditions: Vec<Arc<Condition>>,
    /// Whether batches say where each record lies.
    pub locates: bool,
}

pub(crate) struct Plan {
    pub query: Query,
    pub schema: Arc<Schema>,
    /// The stored fields that are read.
    pub wanted: Arc<HashSet<String>>,
    parser: Box<dyn Parser>,
    /// For the fields of the conditions, for those of the schema, and then for the hidden dependencies.
    finishers: Vec<Finisher>,
    dependencies: Option<Dependencies>,
    /// The wants of each finisher: how many, and whether the first is a scalar.
    stored: Vec<(usize, bool)>,
    limits: Limits,
    from_sample: bool,
    /// Whether a field of the schema is compressed by itself.
    unpacks: bool,
    first_file: u64,
}

/// A batch, and how far it got.
pub(crate) struct Attempt {
    pub batch: Batch,
    /// The record that ended it, counted in the runs, with what is wrong with it.
    pub error: Option<(usize, Error)>,
}

impl Plan {
    /// `from_sample` says that records beyond the survey may contradict it.
    pub fn new(query: Query, files: &Files, survey: &Survey, from_sample: bool) -> Result<Self> {
        let dependencies = Dependencies::new(&query.fields);
        let fields = query.conditions.iter().flat_map(|condition| &condition.fields).chain(&query.fields);
        let storage_of = |source: &str| files.catalog.storage(&*files.format, source);
        let finishers = (fields.chain(dependencies.iter().flat_map(|it| &it.hidden)))
            .map(|field| Finisher::new(field.clone(), &storage_of, &files.limits))
            .collect::<Result<Vec<_>>>()?;
        let stored = (finishers.iter().map(Finisher::wants))
            .map(|wants| (wants.len(), wants.first().is_some_and(|want| want.scalar)))
            .collect();
        let mut wants: Vec<WantedField> = finishers
            .iter()
            .flat_map(Finisher::wants)
            .filter(|want| want.place != FieldPlace::File)
            .collect();
        let origins = Origins::take(&mut wants, files.format.holds_vectors(), files.limits);
        let is_in_both_places = |name: &&String| {
            [FieldPlace::Value, FieldPlace::Steps].iter().all(|&place| survey.get(name, place).is_some())
        };
        let in_both_places: HashSet<String> =
            wants.iter().map(|want| &want.name).filter(is_in_both_places).cloned().collect();
        let stated =
            wants.iter().map(|want| survey.get(&want.name, want.place)?.stored_field.clone()).collect();
        let untyped = wants
            .iter()
            .filter(|want| survey.get(&want.name, want.place).is_some_and(|it| it.is_untyped))
            .map(|want| want.name.clone())
            .collect();
        let partitions = files.catalog.partition_fields(&mut wants, survey);
        let request = ParseRequest {
            members: survey.members(wants.iter().map(|want| want.name.as_str())),
            wants,
            stated,
            untyped,
            all: query.all && !survey.is_opaque(),
            in_both_places,
            streams: survey.streams(),
            json: survey.json.clone(),
            limits: files.limits,
            base: files.base.clone(),
            folders: files.folders.clone(),
        };
        Ok(Self {
            schema: Arc::new(Schema { fields: query.fields.clone() }),
            unpacks: query.fields.iter().any(|field| storage(field, &storage_of) == FieldStorage::Packed),
            query,
            wanted: Arc::new(request.wants.iter().map(|want| want.name.clone()).collect()),
            parser: origins
                .into_iter()
                .fold(partitions.around(files.catalog.parser(&*files.format, request)), |inner, it| {
                    it.around(inner)
                }),
            finishers,
            dependencies,
            stored,
            limits: files.limits,
            first_file: files.first,
            from_sample,
        })
    }

    /// Bytes that every record takes in a batch.
    pub fn row_size(&self) -> usize {
        self.finishers.iter().fold(0, |size, finisher| size.saturating_add(finisher.row_size))
    }

    pub fn has_dependencies(&self) -> bool {
        self.dependencies.is_some()
    }

    pub fn is_random(&self) -> bool {
        self.finishers.iter().any(|it| it.field.is_random())
    }

    /// A cautious guess at the bytes of output for each stored byte.
    pub fn growth(&self) -> f64 {
        let expands = |field: &Field| field.is_media() || matches!(field.encoding, Some(Encoding::Zlib(_)));
        if self.unpacks {
            1024.0
        } else if self.schema.fields.iter().any(expands) {
            64.0
        } else if self.schema.fields.iter().any(|field| field.encoding == Some(Encoding::Npy)) {
            1.0
        } else {
            2.0
        }
    }

    /// The records up to the first error, or with `skip_log` all that are good.
    pub fn read(
        &self,
        runs: &[Run],
        skip_log: Option<&SkipLog>,
        salt: u64,
        scratch: &mut Buffer,
    ) -> Partial<Batch> {
        let (mut parts, mut runs, conditions) = (Vec::new(), Cow::from(runs), &self.query.conditions);
        let may_pass = |run: &Run| conditions.iter().all(|condition| condition.may_match(&run.block));
        if !conditions.is_empty() && !runs.iter().all(may_pass) {
            runs.to_mut().retain(may_pass);
        }
        let outcome = retry_skipping(skip_log, &runs, |runs| {
            let Attempt { batch, error } = self.batch(runs, &|_| salt, scratch);
            parts.push(batch);
            error
        });
        Partial { good: Batch::concatenated(parts), error: outcome.err() }
    }

    /// A batch with no records.
    pub fn empty(&self) -> Batch {
        self.batch(&[], &|_| 0, &mut Buffer::default()).batch
    }

    /// Random choices depend on each record's place, and on the salt for its number in the runs.
    pub fn batch(&self, runs: &[Run], salt: &dyn Fn(usize) -> u64, scratch: &mut Buffer) -> Attempt {
        let Partial { good: Table { len, columns }, error } = self.parser.parse(runs, scratch);
        let mut parsed = columns.into_iter();
        let mut stored = self.finishers.iter().zip(&self.stored).map(|(finisher, &(count, scalar))| {
            let path = (finisher.field.place == FieldPlace::File).then(|| paths(runs, scalar));
            (finisher, path.into_iter().chain(parsed.by_ref()).take(count).collect::<Vec<Column>>())
        });
        let mut rows =
            Rows { runs, kept: None, len, error: error.map(|error| (len, error)), plan: self, salt };
        for condition in &self.query.conditions {
            let columns: Vec<Column> = stored
                .by_ref()
                .take(condition.fields.len())
                .map(|(it, stored)| rows.finish(it, stored, None))
                .collect();
            let kept: Vec<usize> =
                condition.matches(&columns, rows.len).map(|row| rows.record(row)).collect();
            (rows.len, rows.kept) = (kept.len(), Some(kept));
        }
        let mut columns: Vec<Column> = match &self.dependencies {
            None => stored.map(|(finisher, stored)| rows.finish(finisher, stored, None)).collect(),
            Some(dependencies) => rows.finish_dependent(dependencies, stored.collect()),
        };
        if rows.error.is_some() {
            columns.iter_mut().for_each(|column| column.truncate(rows.len));
        }
        let located = (0..rows.len)
            .take_while(|_| self.query.locates)
            .filter_map(|row| Run::place(runs, rows.record(row)));
        let places = located.map(|(file, record, offset)| (file.clone(), record, offset)).collect();
        let error = rows.error.map(|(record, error)| (record, Run::locate(runs, record, self.advise(error))));
        Attempt { batch: Batch { schema: self.schema.clone(), len: rows.len, columns, places }, error }
    }

    /// Adds the remedy for a record that does not fit its field.
    fn advise(&self, error: Error) -> Error {
        let Some(field) =
            self.finishers.iter().map(|it| &it.field).find(|field| Some(field.name()) == error.field())
        else {
            return error;
        };
        let guessed = field.guessed_dtype || field.guessed_shape;
        let skip = "Skip such records with on_error=\"skip\" (--on-error skip), \
                    or read the field with dtype=\"bytes\"";
        match (error.kind(), field.encoding) {
            _ if field.derived.is_some() => error,
            (ErrorKind::Corrupt, Some(Encoding::Sparse)) => error,
            (ErrorKind::Corrupt, Some(_)) => error.remedy(skip),
            (ErrorKind::Schema, Some(Encoding::Raw(_))) if guessed => error.remedy(skip),
            (ErrorKind::Schema, Some(Encoding::Image(_))) if !guessed && field.steps == 0 => {
                error.remedy("A list of images is declared with steps(image(...))")
            }
            (ErrorKind::Schema, _) if guessed && self.from_sample => error.beyond_sample(),
            (ErrorKind::Schema, _) if field.guessed_dtype && field.guessed_shape => {
                error.remedy("Other records differ: declare the field, or select the others")
            }
            (ErrorKind::Schema, _) => error.remedy("Check its declaration against `unspool inspect`"),
            _ => error,
        }
    }
}

/// The records that are still in the batch.
struct Rows<'a> {
    runs: &'a [Run],
    /// Their numbers in the runs, once a condition has left some out.
    kept: Option<Vec<usize>>,
    len: usize,
    error: Option<(usize, Error)>,
    plan: &'a Plan,
    salt: &'a dyn Fn(usize) -> u64,
}

impl Rows<'_> {
    fn record(&self, row: usize) -> usize {
        self.kept.as_ref().map_or(row, |kept| kept[row])
    }

    /// Finishes each field after those that it follows, and then drops the boxes that left their picture.
    fn finish_dependent(
        &mut self,
        dependencies: &Dependencies,
        mut stored: Vec<(&Finisher, Vec<Column>)>,
    ) -> Vec<Column> {
        let placements: Vec<Placements> = stored.iter().map(|_| Placements::default()).collect();
        let mut columns = vec![None; stored.len()];
        for (nth, leads) in &dependencies.order {
            let (finisher, stored) = &mut stored[*nth];
            let leads: Vec<&Placements> = leads.iter().map(|&lead| &placements[lead]).collect();
            let follows_itself = follows_itself(&finisher.field);
            let following = Following { leads: &leads, own: &placements[*nth], follows_itself };
            columns[*nth] = Some(self.finish(finisher, std::mem::take(stored), Some(following)));
        }
        let fields = &self.plan.schema.fields;
        for (nth, boxes) in fields.iter().enumerate() {
            let along = boxes.annotation().map(Annotation::along).unwrap_or_default();
            let Some(kept) = columns[nth].as_ref().filter(|_| !along.is_empty()).map(VisibleBoxes::of) else {
                continue;
            };
            for (field, slot) in fields.iter().zip(&mut columns) {
                if let Some(mut column) =
                    slot.take_if(|_| field.name == boxes.name || along.contains(&field.name))
                {
                    column.truncate(self.len);
                    *slot = Some(self.settle(kept.apply(column, field, boxes), field));
                }
            }
        }
        columns.into_iter().take(fields.len()).flatten().collect()
    }

    fn finish(
        &mut self,
        finisher: &Finisher,
        mut stored: Vec<Column>,
        following: Option<Following<'_>>,
    ) -> Column {
        for column in &mut stored {
            match &self.kept {
                Some(kept) if kept.len() < column.len() => {
                    *column = column.joined(kept[..self.len].iter().map(|&row| (&*column, row..row + 1)))
                }
                _ => column.truncate(self.len),
            }
        }
        let seed_of_row = |row| {
            Run::place(self.runs, self.record(row)).map_or(0, |(file, record, _)| {
                let own = crate::hash::seed(&[self.plan.first_file + file.index as u64, record]);
                crate::hash::salted(own, (self.salt)(self.record(row)))
            })
        };
        let ctx =
            FinishContext { limits: &self.plan.limits, helpers: &[], seed_of_row: &seed_of_row, following };
        let finished = finisher.finish(stored, self.len, ctx);
        self.settle(finished, &finisher.field)
    }

    /// An error here is in an earlier record than any found so far, and ends the batch in its place.
    fn settle(&mut self, Partial { good, error }: Partial<Column>, field: &Field) -> Column {
        if let Some(error) = error {
            (self.len, self.error) =
                (good.len(), Some((self.record(good.len()), error.in_field(&field.name))));
        }
        good
    }
}

/// The column of `__file__`.
fn paths(runs: &[Run], scalar: bool) -> Column {
    let paths =
        runs.iter().flat_map(|run| run.rows.clone().map(|row| run.block.place(row).0.path.to_string_lossy()));
    let column = Column::of_strings(true, paths.map(|path| path.into_owned()));
    if scalar { column } else { Column::list((0..=column.len() as i64).collect(), column) }
}
