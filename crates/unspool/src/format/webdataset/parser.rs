//! Members to columns. Only wanted ones are read, each straight into its column, unless they are small.

use std::iter::zip;

use foldhash::HashSet;

use super::members::{Member, Stored, compression_of};
use super::sample::Sample;
use crate::buffer::Buffer;
use crate::codec::{audio_summary, npy};
use crate::column::{Column, mark};
use crate::error::{Error, Partial, Result};
use crate::record::{
    Bytes, KEY_FIELD, ParseRequest, Parser, Run, Table, ValuePart, WantedField, unknown_field,
};

/// Holds the header of nearly every WAV file.
const AUDIO_START: usize = 512;
/// The bytes that cost as much to copy as a system call.
const CALL_SIZE: u64 = 2 << 10;

pub(super) struct TarParser {
    request: ParseRequest,
    wanted: HashSet<String>,
}

type Row<'a> = (&'a Stored<'a>, &'a Sample);

impl TarParser {
    pub fn new(mut request: ParseRequest) -> Self {
        request.wants.iter_mut().for_each(|want| want.name = want.name.to_lowercase());
        Self { wanted: request.wants.iter().map(|want| want.name.clone()).collect(), request }
    }

    fn check(&self, sample: &Sample) -> Option<Error> {
        let unknown =
            sample.members.iter().find(|member| self.request.all && !self.wanted.contains(&*member.field));
        sample.error.clone().or(unknown.map(|member| unknown_field(&member.field)))
    }

    /// The wanted members of a run with one read, and their offset, if they are small and close together.
    fn load(&self, run: &Run) -> Option<(Buffer, u64)> {
        let file = match &run.block.bytes {
            Bytes::InFile(file) if file.remote().is_none() => file,
            _ => return None,
        };
        let (mut start, mut end, mut count) = (u64::MAX, 0, 0);
        for member in Sample::of_run(run).iter().flat_map(|sample| &sample.members) {
            if self.wanted.contains(&*member.field) {
                (start, end, count) = (start.min(member.data.start), end.max(member.data.end), count + 1);
            }
        }
        if count < 2 || end - start > count * CALL_SIZE {
            return None;
        }
        let mut bytes = Buffer::default();
        // After an error the members are read one by one, which finds the record that it belongs to.
        file.read_at(bytes.append((end - start) as usize), start).ok().map(|()| (bytes, start))
    }

    fn column(&self, want: &WantedField, rows: &[Row<'_>], scratch: &mut Buffer) -> Partial<Column> {
        let members: Vec<Option<&Member>> =
            rows.iter().map(|(_, sample)| sample.member(&want.name)).collect();
        let size = members
            .iter()
            .flatten()
            .filter(|_| !matches!(want.part, ValuePart::Header | ValuePart::Duration))
            .map(|member| member.size())
            .sum();
        let (mut values, mut offsets, mut missing) = (Buffer::with_capacity(size), vec![0], Vec::new());
        let outcome = rows.iter().zip(members).try_for_each(|((from, sample), member)| {
            match member {
                None if want.name != KEY_FIELD => mark(&mut missing, offsets.len() - 1),
                _ if !want.dtype.is_string() => {
                    return Err(Error::schema(format!(
                        "the record has bytes where {} is expected",
                        want.dtype
                    )));
                }
                Some(member) if want.name != KEY_FIELD => {
                    self.read(want, from, member, &mut values, scratch)?
                }
                _ => values.extend(sample.key.as_bytes()),
            }
            offsets.push(values.len() as i64);
            Ok(())
        });
        let mut good = Column::strings(false, values, offsets).with_missing(missing);
        good.truncate(usize::MAX);
        Partial {
            good: good.into_wanted(want.dtype, want.scalar),
            error: outcome.err().map(|error| error.in_field(&want.label)),
        }
    }

    fn read(
        &self,
        want: &WantedField,
        from: &Stored<'_>,
        member: &Member,
        out: &mut Buffer,
        scratch: &mut Buffer,
    ) -> Result<()> {
        let mut header_size = || {
            scratch.truncate(0);
            member.read(from, 0..npy::PREFIX, scratch).map(|()| npy::header_size(scratch))
        };
        match want.part {
            ValuePart::Stored => member.read(from, 0..usize::MAX, out),
            ValuePart::Content => member.unpack(from, usize::MAX, &self.request.limits, out),
            ValuePart::Duration => {
                scratch.truncate(0);
                if compression_of(&member.field).is_none() {
                    member.read(from, 0..AUDIO_START, scratch)?;
                }
                match audio_summary(scratch, member.size() - scratch.len()) {
                    Some(summary) => out.extend(&summary),
                    None => member.unpack(from, usize::MAX, &self.request.limits, out)?,
                }
                Ok(())
            }
            ValuePart::Header => member.read(from, 0..header_size()?, out),
            ValuePart::Elements => member.read(from, header_size()?..usize::MAX, out),
        }
    }
}

impl Parser for TarParser {
    fn parse(&self, runs: &[Run], scratch: &mut Buffer) -> Partial<Table> {
        let loaded: Vec<_> = runs.iter().map(|run| self.load(run)).collect();
        let stored: Vec<_> = zip(runs, &loaded)
            .map(|(run, loaded)| match loaded {
                Some((bytes, start)) => Stored::Loaded(bytes, *start),
                None => Stored::of(&run.block),
            })
            .collect();
        let mut rows: Vec<Row<'_>> = zip(runs, &stored)
            .flat_map(|(run, from)| Sample::of_run(run).iter().map(move |sample| (from, sample)))
            .collect();
        let mut error =
            rows.iter().enumerate().find_map(|(row, (_, sample))| Some((row, self.check(sample)?)));
        let mut columns = Vec::new();
        for want in &self.request.wants {
            rows.truncate(error.as_ref().map_or(usize::MAX, |error| error.0));
            let column = self.column(want, &rows, scratch);
            error = column.error.map(|error| (column.good.len(), error)).or(error);
            columns.push(column.good);
        }
        let len = error.as_ref().map_or(rows.len(), |error| error.0);
        columns.iter_mut().for_each(|column| column.truncate(len));
        Partial { good: Table { len, columns }, error: error.map(|error| error.1) }
    }
}
