//! Members to columns. Only wanted ones are read, each straight into its column.

use std::collections::HashSet;

use super::members::{Member, packing};
use super::sample::Sample;
use crate::buffer::Buffer;
use crate::codec::{audio_summary, npy};
use crate::column::{Column, mark};
use crate::error::{Error, Partial, Result};
use crate::record::{Block, KEY_FIELD, ParseRequest, Parser, Run, Table, ValuePart, WantedField};

/// Holds the header of nearly every WAV file.
const AUDIO_START: usize = 512;

pub(super) struct MemberParser {
    request: ParseRequest,
    wanted: HashSet<String>,
}

type Row<'a> = (&'a Block, &'a Sample);

impl MemberParser {
    pub fn new(mut request: ParseRequest) -> Self {
        request.wants.iter_mut().for_each(|want| want.name = want.name.to_lowercase());
        Self { wanted: request.wants.iter().map(|want| want.name.clone()).collect(), request }
    }

    fn check(&self, sample: &Sample) -> Option<Error> {
        let unknown =
            sample.members.iter().find(|member| self.request.all && !self.wanted.contains(&*member.field));
        sample.fault.clone().or(unknown.map(|member| {
            Error::schema("the schema has no such field").in_field(&member.field).beyond_sample()
        }))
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
        let outcome = rows.iter().zip(members).try_for_each(|((block, sample), member)| {
            match member {
                None if want.name != KEY_FIELD => mark(&mut missing, offsets.len() - 1),
                _ if !want.dtype.is_string() => {
                    return Err(Error::schema(format!(
                        "the record has bytes where {} is expected",
                        want.dtype
                    )));
                }
                Some(member) if want.name != KEY_FIELD => {
                    self.read(want, block, member, &mut values, scratch)?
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
            fault: outcome.err().map(|fault| fault.in_field(&want.label)),
        }
    }

    fn read(
        &self,
        want: &WantedField,
        block: &Block,
        member: &Member,
        out: &mut Buffer,
        scratch: &mut Buffer,
    ) -> Result<()> {
        let mut header_size = || {
            scratch.truncate(0);
            member.read(block, 0..npy::PREFIX, scratch).map(|()| npy::header_size(scratch))
        };
        match want.part {
            ValuePart::Stored => member.read(block, 0..usize::MAX, out),
            ValuePart::Content => member.unpack(block, usize::MAX, &self.request.limits, out),
            ValuePart::Duration => {
                scratch.truncate(0);
                if packing(&member.field).is_none() {
                    member.read(block, 0..AUDIO_START, scratch)?;
                }
                match audio_summary(scratch, member.size() - scratch.len()) {
                    Some(summary) => out.extend(&summary),
                    None => member.unpack(block, usize::MAX, &self.request.limits, out)?,
                }
                Ok(())
            }
            ValuePart::Header => member.read(block, 0..header_size()?, out),
            ValuePart::Elements => member.read(block, header_size()?..usize::MAX, out),
        }
    }
}

impl Parser for MemberParser {
    fn parse(&self, runs: &[Run], scratch: &mut Buffer) -> Partial<Table> {
        let mut rows: Vec<Row<'_>> = runs
            .iter()
            .flat_map(|run| Sample::of_run(run).iter().map(|sample| (&*run.block, sample)))
            .collect();
        let mut fault =
            rows.iter().enumerate().find_map(|(row, (_, sample))| Some((row, self.check(sample)?)));
        let mut columns = Vec::new();
        for want in &self.request.wants {
            rows.truncate(fault.as_ref().map_or(usize::MAX, |fault| fault.0));
            let column = self.column(want, &rows, scratch);
            fault = column.fault.map(|fault| (column.good.len(), fault)).or(fault);
            columns.push(column.good);
        }
        let len = fault.as_ref().map_or(rows.len(), |fault| fault.0);
        columns.iter_mut().for_each(|column| column.truncate(len));
        Partial { good: Table { len, columns }, fault: fault.map(|fault| fault.1) }
    }
}
