//! A format for tests, which takes an option and has its own index.
//!
//! `MAGIC`, a u32 count, a u32 offset for each record and for the end, and the records. Each is one value of bytes.

use std::borrow::Cow;
use std::sync::Arc;

use crate::buffer::Buffer;
use crate::column::Column;
use crate::error::{Error, Partial, Result};
use crate::io::{Input, Seekable};
use crate::limits::Limits;
use crate::record::{
    AddRecords, Block, Bytes, Format, FormatOptions, Framed, Framer, OpenFile, OwnIndex, ParseRequest,
    Parser, RandomAccess, Reader, RecordLayout, Run, Surveyor, Table,
};
use crate::schema::{DType, FieldPlace, Survey};

const MAGIC: &[u8] = b"\0toy\xff\xff\xff\xff";
const TABLE: usize = MAGIC.len() + 4;

pub(crate) struct Toy {
    /// The name of the one field.
    field: Cow<'static, str>,
}

impl Toy {
    pub const LISTED: Self = Self { field: Cow::Borrowed("value") };

    pub fn file(records: &[Vec<u8>]) -> Vec<u8> {
        let mut words = vec![records.len(), TABLE + 4 * (records.len() + 1)];
        records.iter().for_each(|record| words.push(words[words.len() - 1] + record.len()));
        let words: Vec<u8> = words.into_iter().flat_map(|word| (word as u32).to_le_bytes()).collect();
        [MAGIC, &words, &records.concat()].concat()
    }
}

fn bounds(file: &Seekable) -> Result<Vec<u64>> {
    let words = |count: u64, offset: usize| {
        let mut bytes = vec![0; 4 * count as usize];
        file.read_at(&mut bytes, offset as u64)?;
        Ok::<Vec<u64>, Error>(
            bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word).into()).collect(),
        )
    };
    words(words(1, MAGIC.len())?[0] + 1, TABLE)
}

impl Format for Toy {
    fn name(&self) -> &'static str {
        "toy"
    }

    fn option_keys(&self) -> &'static [&'static str] {
        &["field"]
    }

    fn configure(&self, options: &FormatOptions) -> Result<Arc<dyn Format>> {
        Ok(Arc::new(options.get("field").map_or(Self::LISTED, |name| Self { field: name.clone().into() })))
    }

    fn recognise(&self, head: &[u8]) -> bool {
        head.starts_with(MAGIC)
    }

    fn resembles(&self, _: &[u8]) -> bool {
        false
    }

    fn framer(&self, input: Input, file: Arc<OpenFile>, _: Limits) -> Box<dyn Framer> {
        Box::new(WholeFile { input: Some(input), file })
    }

    fn surveyor(&self, _: Limits) -> Box<dyn Surveyor> {
        Box::new(OneField { name: self.field.to_string(), survey: Survey::default() })
    }

    fn parser(&self, request: ParseRequest) -> Box<dyn Parser> {
        Box::new(Values { columns: request.wants.len() })
    }

    fn own_index(&self) -> Option<&dyn OwnIndex> {
        Some(self)
    }
}

impl OwnIndex for Toy {
    fn list(&self, file: &Seekable, add: AddRecords<'_>) -> Result<()> {
        bounds(file)?.windows(2).try_for_each(|record| add(record, RandomAccess::Bytes))
    }
}

struct WholeFile {
    input: Option<Input>,
    file: Arc<OpenFile>,
}

impl Framer for WholeFile {
    fn next(&mut self, _: Reader) -> Framed {
        let data = self.input.take().unwrap().into_seekable().unwrap();
        let mut bounds = bounds(&data).unwrap();
        let cut = bounds.extract_if(.., |bound| *bound > data.size).count();
        let (records, offset) = (bounds.len() as u64 - 1, bounds[bounds.len() - 1]);
        let end =
            if cut == 0 { Ok(()) } else { Err(self.file.locate(Error::damaged("cut"), records, offset)) };
        let (file, bytes) = (self.file.clone(), Bytes::InFile(data));
        let block = Block { file, first_record: 0, bounds, bytes, density: 1.0, layout: RecordLayout::Plain };
        Framed { block: (records > 0).then_some(block), end: Some(end) }
    }

    fn is_slow(&self) -> bool {
        false
    }
}

struct OneField {
    name: String,
    survey: Survey,
}

impl Surveyor for OneField {
    fn see(&mut self, run: &Run, _: &mut Buffer) -> Partial<usize> {
        let observed = self.survey.fields.entry((self.name.clone(), FieldPlace::Value)).or_default();
        observed.see(Some(DType::Bytes), 1);
        observed.present += run.len() as u64;
        (self.survey.records, self.survey.structured) = (observed.present, observed.present);
        Partial::whole(run.len())
    }

    fn fields(&self) -> usize {
        1
    }

    fn finish(self: Box<Self>) -> Survey {
        self.survey
    }
}

struct Values {
    columns: usize,
}

impl Parser for Values {
    fn parse(&self, runs: &[Run], scratch: &mut Buffer) -> Partial<Table> {
        let mut values = Vec::new();
        let read = Run::each_group(runs, 64, scratch, |group| {
            values.extend((0..group.len()).map(|row| group.record(row).to_vec()));
            Partial::whole(group.len())
        });
        let column = |_| Column::of_strings(false, values.iter().map(Vec::as_slice));
        read.map(|len| Table { len, columns: (0..self.columns).map(column).collect() })
    }
}
