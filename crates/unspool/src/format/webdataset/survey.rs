//! What members hold, by their extensions and the starts of their content.

use super::members::{Member, Stored, compression_of};
use super::sample::Sample;
use crate::buffer::Buffer;
use crate::codec::{ImageFormat, npy, sniff};
use crate::error::{Partial, Result};
use crate::limits::Limits;
use crate::record::{Block, KEY_FIELD, Run};
use crate::schema::{ContentGuess, DType, Dim, Encoding, FieldPlace, FieldSurvey, Image, Survey};

/// Holds the header of nearly every array and image.
const HEAD: usize = 4 << 10;

pub(super) fn survey(run: &Run, limits: &Limits, scratch: &mut Buffer) -> Partial<Survey> {
    let (records, mut keys) = (run.len() as u64, FieldSurvey::default());
    let mut survey = Survey { records, structured: records, folds_case: true, ..Survey::default() };
    for member in Sample::of_run(run).iter().flat_map(|sample| &sample.members) {
        let observed = survey.fields.entry((member.field.to_string(), FieldPlace::Value)).or_default();
        observed.present += 1;
        observed.see(Some(DType::Bytes), 1);
        let Some(named) = guess_by_extension(&member.field) else { continue };
        // Reading will report a member that is not what its name says.
        match examine(member, &named, &run.block, limits, scratch) {
            Ok(Some(guess)) => {
                observed.content.count(1);
                observed.content.note(guess);
            }
            Ok(None) if named.encoding == Encoding::Npy => observed.content.count(1),
            _ => observed.content.otherwise(named),
        }
    }
    keys.present = records;
    keys.see(Some(DType::Str), 1);
    survey.fields.insert((KEY_FIELD.to_owned(), FieldPlace::Value), keys);
    Partial::whole(survey)
}

/// What the extension alone says.
pub(super) fn guess_by_extension(field: &str) -> Option<ContentGuess> {
    let extension = compression_of(field).map_or(field, |(inner, _)| inner).rsplit('.').next()?;
    let (encoding, dtype) = match extension {
        "txt" | "text" | "transcript" => (Encoding::Text, DType::Str),
        "cls" | "cls2" | "index" | "inx" | "id" => (Encoding::Integer, DType::Int64),
        "json" | "jsn" => (Encoding::Json, DType::Bytes),
        "mp" | "msg" | "msgpack" => (Encoding::MessagePack, DType::Bytes),
        "npz" => (Encoding::Npz, DType::Bytes),
        "npy" => (Encoding::Npy, DType::Float64),
        _ => (ImageFormat::of_extension(extension).map(|_| Encoding::Image(Image::AS_STORED))?, DType::UInt8),
    };
    let is_photo = matches!(encoding, Encoding::Image(_));
    let dims = if is_photo { vec![Dim::Any, Dim::Any, Dim::Fixed(3)] } else { Vec::new() };
    Some(ContentGuess { encoding, dtype, dims, siblings: Vec::new(), is_photo, exceeds_rgb: false })
}

/// `None` for an array that is no tensor, or an image that cannot be read.
fn examine(
    member: &Member,
    named: &ContentGuess,
    block: &Block,
    limits: &Limits,
    head: &mut Buffer,
) -> Result<Option<ContentGuess>> {
    let read = |size: usize, head: &mut Buffer| {
        head.truncate(0);
        member.unpack(&Stored::of(block), size, limits, head)
    };
    if named.encoding == Encoding::Npy {
        read(256, head)?;
        if npy::header_size(head) > head.len() {
            read(npy::header_size(head), head)?;
        }
        return npy::guess(head);
    }
    if named.is_photo {
        read(HEAD, head)?;
        match ImageFormat::of(head) {
            Some(ImageFormat::Jpeg) => {
                // A thumbnail or a colour profile can come before the number of channels.
                let mut size = HEAD;
                while head.len() >= size && sniff(head, limits).is_none() {
                    size *= 8;
                    read(size, head)?;
                }
                return Ok(sniff(head, limits).or_else(|| Some(named.clone())));
            }
            // Transparency is declared anywhere before the pixels.
            Some(ImageFormat::Png) if head.windows(4).any(|name| name == b"IDAT") => {}
            Some(_) => read(usize::MAX, head)?,
            None => return Ok(None),
        }
        return Ok(sniff(head, limits));
    }
    Ok(Some(named.clone()))
}
