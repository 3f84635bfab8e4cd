//! Records that are nothing but numbers of one dtype, which each file states for itself.

use std::sync::Arc;

use crate::buffer::Buffer;
use crate::column::Column;
use crate::error::{Error, Partial, Result};
use crate::limits::Limits;
use crate::record::{Bytes, OpenFile, ParseRequest, Parser, Run, Surveyor, Table};
use crate::schema::{DType, Dim, FieldPlace, FieldSurvey, StoredField, Survey};

pub(crate) const FIELD: &str = "tokens";

/// Tells the dtype of a file. It is asked for each record of a shuffle.
pub(crate) type DTypeOf = Arc<dyn Fn(&OpenFile) -> Result<DType> + Send + Sync>;

pub(crate) struct TokenSurveyor {
    pub dtype_of: DTypeOf,
    pub survey: Survey,
}

impl Surveyor for TokenSurveyor {
    fn see(&mut self, run: &Run, _: &mut Buffer) -> Partial<usize> {
        let seen = (self.dtype_of)(&run.block.file).map(|dtype| {
            let (records, mut observed) = (run.len() as u64, FieldSurvey::default());
            observed.present = records;
            observed.see(Some(dtype), 1);
            observed.stored_field = Some(Box::new(StoredField::new(FIELD, dtype, 0, &[Dim::Any])));
            let fields = [((FIELD.to_owned(), FieldPlace::Value), observed)].into();
            self.survey.merge(Survey { records, structured: records, fields, ..Survey::default() });
            run.len()
        });
        Partial::all_or(seen, || 0)
    }

    fn fields(&self) -> usize {
        1
    }

    fn finish(self: Box<Self>) -> Survey {
        self.survey
    }
}

pub(crate) struct TokenParser {
    pub dtype_of: DTypeOf,
    pub request: ParseRequest,
}

/// Adds the bytes of some records to `out`.
pub(crate) fn append_records(run: &Run, out: &mut Buffer) -> Result<()> {
    let start = run.bounds()[0];
    match &run.block.bytes {
        Bytes::Loaded(bytes) => out.extend(&bytes[(start - run.block.bounds[0]) as usize..][..run.size()]),
        Bytes::InFile(file) => file.read_at(out.append(run.size()), start)?,
    }
    Ok(())
}

impl TokenParser {
    /// The first records, as far as they have one dtype.
    fn alike(&self, runs: &[Run], limits: &Limits) -> Partial<Column> {
        let (mut values, mut offsets) = (Buffer::with_capacity(runs.iter().map(Run::size).sum()), vec![0]);
        let (mut dtype, mut error) = (None, None);
        for run in runs {
            let (mut count, first) = (0, offsets.len());
            for (row, pair) in run.rows.clone().zip(run.bounds().windows(2)) {
                let size = pair[1] - pair[0];
                match limits.check_value(size).and_then(|()| (self.dtype_of)(run.block.place(row).0)) {
                    Ok(own) if *dtype.get_or_insert(own) != own => break,
                    Ok(own) if size.is_multiple_of(own.size() as u64) => {
                        offsets.push(offsets[offsets.len() - 1] + (size >> own.size().ilog2()) as i64);
                        count += 1;
                    }
                    other => {
                        error =
                            other.err().or_else(|| Some(Error::damaged("the record ends within a token")));
                        break;
                    }
                }
            }
            if let Err(unread) = append_records(&run.clone().split_front(count), &mut values) {
                offsets.truncate(first);
                error = Some(unread);
            }
            if error.is_some() || count < run.len() {
                break;
            }
        }
        let mut good = Column::list(offsets, Column::scalars(dtype.unwrap_or(DType::UInt8), values));
        good.truncate(usize::MAX);
        Partial { good, error }
    }
}

impl Parser for TokenParser {
    fn parse(&self, runs: &[Run], _: &mut Buffer) -> Partial<Table> {
        let (mut len, mut error, mut columns) = (runs.iter().map(Run::len).sum(), None, Vec::new());
        for want in &self.request.wants {
            let (mut parts, mut done) = (Vec::new(), 0);
            while done < len && want.name == FIELD {
                let stored = self.alike(&Run::slice(runs, done..len), &self.request.limits);
                let part = stored.then(|stored| want.fitted(stored));
                done += part.good.len();
                parts.push(part.good);
                if let Some(own) = part.error {
                    (len, error) = (done, Some(own.in_field(&want.label)));
                }
            }
            columns.push(want.joined(parts, len));
        }
        columns.iter_mut().for_each(|column| column.truncate(len));
        Partial { good: Table { len, columns }, error }
    }
}
