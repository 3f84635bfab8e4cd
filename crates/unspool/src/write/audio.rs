//! Gives audio files the rate, channels and length that a writer declares.

use super::prepare::FieldColumn;
use crate::codec::{self, Context};
use crate::column::Column;
use crate::error::{Error, Result};
use crate::limits::Limits;
use crate::record::writing::whole;
use crate::schema::{Audio, Encoding, Fields};

/// `found` has a field for each that is `declared`.
pub(super) fn transform(found: &mut [FieldColumn], declared: &Fields, first: u64) -> Result<()> {
    for ((field, column), (_, declaration)) in found.iter_mut().zip(&declared.0) {
        let (Some(Encoding::Audio(audio)), Some(decoded_as)) = (declaration.encoding, &mut field.decoded_as)
        else {
            continue;
        };
        if let Some(problem) = audio.problem() {
            return Err(Error::argument(problem).in_field(&field.name));
        }
        if !audio.transforms() {
            continue;
        }
        let depth = field.steps + field.dims.len();
        let nesting = column.unnested(depth).1;
        let changed =
            std::mem::replace(column, Column::of_strings(false, [&b""[..]; 0])).within(depth, &mut |files| {
                let stored: Vec<_> = files.each_string().collect();
                // One at a time, since samples take far more room than files.
                files.map_to_bytes(|at, out| {
                    let seed = crate::hash::seed(&[first + nesting.row_of(at).0 as u64]);
                    file(stored[at], audio, seed).map(|file| file.each_string().for_each(|it| out.extend(it)))
                })
            });
        *column = whole(changed, first, &field.name)?;
        decoded_as.encoding = Some(Encoding::Audio(audio.of_written()));
    }
    Ok(())
}

fn file(stored: &[u8], audio: Audio, seed: u64) -> Result<Column> {
    let field = codec::audio_field(stored, audio);
    let encoding = field.encoding.expect("it is audio");
    let context = Context { limits: &Limits::default(), sizes: &|_, _| Ok(0), seed: &|_| seed, view: None };
    let samples = codec::decode(&encoding, &field, Column::of_strings(false, [stored]), context);
    samples
        .then(|samples| codec::encode(&encoding, "", &samples))
        .into_result()
        .map_err(Error::at_fixed_limit)
}
