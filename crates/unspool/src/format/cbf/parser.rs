//! Sequences to columns. Their sizes have been checked; what they hold is checked here.

use std::collections::HashSet;

use super::framer::StreamSlice;
use super::header::Stream;
use super::{sequences, words};
use crate::buffer::Buffer;
use crate::column::append_cast;
use crate::error::{Error, Partial, Result};
use crate::payload::streams::{Steps, table, unexpected};
use crate::record::{Block, Bytes, ParseRequest, Parser, Run, Table};

pub(super) struct CbfParser {
    request: ParseRequest,
    wanted: HashSet<String>,
}

impl Parser for CbfParser {
    fn parse(&self, runs: &[Run], scratch: &mut Buffer) -> Partial<Table> {
        let mut columns: Vec<Steps<'_>> = self.request.wants.iter().map(Steps::new).collect();
        columns.iter_mut().for_each(|steps| reserve(steps, runs));
        let mut done = 0;
        let error = runs.iter().find_map(|run| {
            let read = self.read(run, &mut columns, scratch);
            done += read.good;
            read.error
        });
        table(columns, Partial { good: done, error })
    }
}

impl CbfParser {
    pub fn new(request: ParseRequest) -> Self {
        Self { wanted: request.wants.iter().map(|want| want.name.clone()).collect(), request }
    }

    fn read(&self, run: &Run, columns: &mut [Steps<'_>], scratch: &mut Buffer) -> Partial<usize> {
        let found = sequences(&run.block);
        let is_unknown = |stream: &&Stream| self.request.all && !self.wanted.contains(&stream.name);
        if let Some(stream) = found.header.streams.iter().find(is_unknown) {
            return Partial { good: 0, error: Some(unexpected(&stream.name)) };
        }
        columns.iter_mut().fold(Partial::whole(run.len()), |rows, steps| {
            rows.then(|rows| {
                let mut good = 0;
                let outcome = match stored(run, steps) {
                    Some((stream, parts)) => admit(steps, stream).and_then(|()| {
                        parts.take(rows).try_for_each(|part| {
                            push(steps, stream, part, &run.block, scratch)?;
                            steps.end_row(false);
                            good += 1;
                            Ok(())
                        })
                    }),
                    None => {
                        (0..rows).for_each(|_| steps.end_row(true));
                        return Partial::whole(rows);
                    }
                };
                let error = outcome.err().filter(|_| good < rows).map(|error| {
                    let chunk = found.chunk_of(run.block.first_record + (run.rows.start + good) as u64);
                    error
                        .within(format!("chunk {chunk}, stream {:?}", steps.want.name))
                        .in_field(&steps.want.label)
                });
                Partial { good, error }
            })
        })
    }
}

/// The wanted stream, and its part of each sequence.
fn stored<'a>(
    run: &'a Run,
    steps: &Steps<'_>,
) -> Option<(&'a Stream, impl Iterator<Item = StreamSlice> + use<'a>)> {
    let found = sequences(&run.block);
    let index = *found.header.positions.get(&steps.want.name)?;
    Some((&found.header.streams[index], run.rows.clone().map(move |row| found.part(row, index))))
}

fn reserve(steps: &mut Steps<'_>, runs: &[Run]) {
    let (mut samples, mut values) = (0, 0);
    for (stream, parts) in runs.iter().filter_map(|run| stored(run, steps)) {
        for part in parts {
            samples += part.samples();
            values += part.values(stream);
        }
    }
    steps.values.grow_to(values * steps.dtype.size());
    if steps.want.sparse {
        steps.indices.grow_to(values * 4);
        steps.step_ends.reserve(samples);
    }
}

fn admit(steps: &Steps<'_>, stream: &Stream) -> Result<()> {
    let want = steps.want;
    steps.admit(stream.sparse)?;
    match want.width {
        Some(width) if width != stream.dim => Err(Error::schema(format!(
            "the stream has the dimension {} where {width} is expected",
            stream.dim
        ))),
        // Files of both precisions are read in the wider one.
        _ if want.guessed && stream.dtype.size() > want.dtype.size() => {
            Err(Error::schema(format!("the stream has {} where {} is expected", stream.dtype, want.dtype)))
        }
        _ => Ok(()),
    }
}

#[inline]
fn push(
    steps: &mut Steps<'_>,
    stream: &Stream,
    part: StreamSlice,
    block: &Block,
    scratch: &mut Buffer,
) -> Result<()> {
    let (entries, content) = (part.values(stream), part.content(stream));
    let size = entries * stream.dtype.size();
    if let Bytes::InFile(file) = &block.bytes
        && !stream.sparse
        && stream.dtype == steps.dtype
    {
        return file.read_at(steps.values.append(size), content.start);
    }
    let (values, rest) = block.load(content, scratch)?.split_at(size);
    if stream.dtype == steps.dtype {
        steps.values.extend(values);
    } else {
        let aligned = Buffer::copy_of(values);
        append_cast(&aligned, stream.dtype, steps.dtype, &mut steps.values).map_err(|(_, error)| error)?;
    }
    if !stream.sparse {
        return Ok(());
    }
    let (indices, counts) = rest.split_at(4 * entries);
    // Read as unsigned, a negative number is too large.
    let is_outside = |index: &u32| *index >= stream.dim as u32;
    // A loop with no early exit becomes vector code.
    let any_outside = words(indices).fold(false, |any, index| any | is_outside(&index));
    if any_outside && let Some(index) = words(indices).find(is_outside) {
        return Err(Error::damaged(format!(
            "the index {} lies outside the dimension {}",
            index as i32, stream.dim
        )));
    }
    let start = steps.indices.len() as i64 / 4;
    let mut end = start;
    steps.indices.extend(indices);
    steps.step_ends.extend(words(counts).map(|count| {
        end += i64::from(count);
        end
    }));
    if end - start != entries as i64 {
        return Err(Error::damaged(format!(
            "the counts of its samples do not add up to its {entries} entries (nnz)"
        )));
    }
    Ok(())
}
