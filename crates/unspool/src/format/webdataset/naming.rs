//! The member that a field becomes, and the note that leads back from it.

use std::collections::HashSet;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json, json};

use super::members::compression_of;
use super::survey::guess_by_extension;
use crate::codec::{AudioFormat, ImageFormat};
use crate::column::{Column, Data};
use crate::io::{Compression, Input, tar};
use crate::record::{MemberField, MemberNote, PLACEHOLDER};
use crate::schema::{DType, Encoding, Image, NOTE_VERSION, Note, StoredField};

/// Starts the comment in a shard's global pax header, which other readers skip.
const COMMENT: &str = "unspool ";

/// An ending is added unless the name's own tells readers what the values are.
pub(super) fn member_for(field: &StoredField, sample: &Column) -> MemberField {
    let name = MemberField::stem_of(field);
    let told =
        guess_by_extension(&name).map(|guess| guess.encoding).filter(|_| compression_of(&name).is_none());
    let is_array = match &sample.data {
        Data::List { items, .. } => matches!(items.data, Data::Dense { .. }) && !items.any_missing(),
        data => !matches!(data, Data::Strings { .. }),
    };
    let is_integer = field.rank() == 0 && field.dtype.is_integer() && field.dtype != DType::UInt64;
    let is_pixels = matches!(field.dtype, DType::UInt8 | DType::UInt16) && matches!(field.rank(), 2 | 3);
    let (encoding, ending) = match told {
        _ if field.dtype.is_string() && field.rank() == 0 => (None, ending_of_strings(&name, field, sample)),
        Some(Encoding::Image(_)) if is_array && is_pixels => (Some(Encoding::Image(Image::AS_STORED)), None),
        Some(Encoding::Npy) if is_array || (field.dtype, field.rank()) == (DType::Str, 1) => (told, None),
        Some(Encoding::MessagePack) => (told, None),
        _ if is_integer => (Some(Encoding::Integer), Some("cls").filter(|_| told != Some(Encoding::Integer))),
        _ if is_array => (Some(Encoding::Npy), Some("npy")),
        _ => (Some(Encoding::MessagePack), Some("msg")),
    };
    let extension = ending.map_or(name.clone(), |ending| format!("{name}.{ending}"));
    MemberField { extension, encoding, field: field.clone() }
}

fn ending_of_strings(name: &str, field: &StoredField, sample: &Column) -> Option<&'static str> {
    let values =
        || sample.each_string().enumerate().filter(|(row, _)| !sample.is_missing(*row)).map(|(_, it)| it);
    let filled = || values().filter(|it| !it.is_empty());
    let image = filled()
        .next()
        .and_then(ImageFormat::of)
        .filter(|_| filled().all(|it| ImageFormat::of(it).is_some()));
    // Clips of other formats than the first get their own endings as they are written.
    let audio = filled().next().and_then(AudioFormat::of);
    let endings =
        audio.filter(|_| filled().all(|it| AudioFormat::of(it).is_some())).map(AudioFormat::extensions);
    let is_text = field.dtype == DType::Str;
    let fits = match (compression_of(name), guess_by_extension(name).map(|guess| guess.encoding)) {
        _ if field.is_member => true,
        (Some((_, compression)), _) => values().all(|it| Compression::of(it) == Some(compression)),
        (_, Some(told)) if told.is_document() && field.encoding() == Some(told) => true,
        (_, Some(Encoding::Text)) => {
            field.decoded_as.is_none() && values().all(|it| str::from_utf8(it).is_ok())
        }
        (_, Some(Encoding::Json)) => values().all(|it| serde_json::from_slice::<IgnoredAny>(it).is_ok()),
        // An `id` that starts with numbers may well go on otherwise.
        (_, Some(Encoding::Integer)) => {
            name.contains("cls")
                && values().all(|it| str::from_utf8(it).is_ok_and(|it| it.trim().parse::<i64>().is_ok()))
        }
        _ if is_text => false,
        (_, Some(Encoding::Npy)) => values().all(|it| it.starts_with(b"\x93NUMPY")),
        (_, Some(Encoding::Npz)) => values().all(|it| it.starts_with(b"PK")),
        (_, Some(Encoding::MessagePack)) => values().all(crate::codec::is_msgpack),
        // Under the name of an image, bytes are taken for one.
        (_, Some(_)) => true,
        (_, None) if let Some(endings) = endings => {
            name.rsplit('.').next().is_some_and(|it| endings.contains(&it))
        }
        (_, None) => {
            image.is_none() && !field.encoding().is_some_and(|it| it.is_document() || it == Encoding::Npy)
        }
    };
    (!fits).then(|| match (field.encoding(), image) {
        (Some(Encoding::Json), _) => "json",
        (Some(Encoding::MessagePack), _) => "msg",
        (Some(Encoding::Npz), _) => "npz",
        (Some(Encoding::Npy), _) => "npy",
        _ if is_text => "txt",
        _ if let Some(endings) = endings => endings[0],
        (_, Some(format)) => ["jpg", "png", "webp", "gif", "bmp", "tiff"][format as usize],
        _ => "bin",
    })
}

#[derive(Serialize, Deserialize)]
struct ShardNote {
    version: u64,
    #[serde(default)]
    numbered: bool,
    /// A [`MemberEntry`] for each extension. One that this release does not understand is skipped alone.
    members: Map<String, Json>,
}

#[derive(Serialize, Deserialize)]
struct MemberEntry {
    #[serde(flatten)]
    note: Note,
    name: String,
    encoding: Option<String>,
}

/// The header that starts a shard. There is none if the records were samples as they came.
pub(super) fn note(members: &[MemberField], is_numbered: bool) -> Vec<u8> {
    let is_plain = |it: &MemberField| {
        it.extension == it.field.name && it.field.steps == 0 && !it.field.is_from_other_format
    };
    if !members.is_empty() && members.iter().all(is_plain) {
        return Vec::new();
    }
    let fields: Vec<StoredField> = members.iter().map(|it| it.field.clone()).collect();
    let entry = |MemberField { extension, encoding, field }: &MemberField| {
        let is_image = matches!(encoding, Some(Encoding::Image(_)));
        let note = if is_image {
            StoredField::new("", DType::Bytes, 0, &[]).to_note(&[])
        } else {
            field.to_note(&fields)
        };
        let encoding = encoding.filter(|_| !is_image).map(|it| it.name().to_owned());
        (extension.clone(), json!(MemberEntry { note, name: field.name.clone(), encoding }))
    };
    let members = members.iter().map(entry).collect();
    let note = json!(ShardNote { version: NOTE_VERSION, numbered: is_numbered, members });
    let mut out = Vec::new();
    super::writer::push_pax(&mut out, b'g', "comment", format!("{COMMENT}{note}").as_bytes());
    out
}

/// What copied members stood for in their source, unless another field has that name now.
pub(super) fn originals(members: &[MemberField], kept: &MemberNote) -> Vec<MemberField> {
    let names: HashSet<&String> = members.iter().map(|it| &it.field.name).collect();
    let original = |member: &MemberField| match kept.members.get(&member.extension) {
        Some(old) if old.field.name == member.field.name || !names.contains(&old.field.name) => MemberField {
            field: StoredField { is_from_other_format: true, ..old.field.clone() },
            ..old.clone()
        },
        _ => member.clone(),
    };
    members
        .iter()
        .filter(|it| it.extension != PLACEHOLDER && kept.main_of(&it.extension).is_none())
        .map(original)
        .collect()
}

/// The note of a shard that we wrote.
pub(super) fn read_note(input: Input) -> Option<MemberNote> {
    let records = String::from_utf8(tar::global_header(input)?).ok()?;
    let ShardNote { version, numbered, members } =
        serde_json::from_str(records.split_once(" comment=")?.1.strip_prefix(COMMENT)?).ok()?;
    let member = |(extension, entry): (String, Json)| {
        let MemberEntry { note, name, encoding } = serde_json::from_value(entry).ok()?;
        let encoding = Encoding::ALL.into_iter().find(|it| encoding.as_deref() == Some(it.name()));
        Some(MemberField { extension, encoding, field: StoredField::of_note(&name, note)? })
    };
    (version == NOTE_VERSION).then(|| MemberNote::new(members.into_iter().filter_map(member), numbered))
}
