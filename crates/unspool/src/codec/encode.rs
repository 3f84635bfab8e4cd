//! Values to the bytes that an encoding stores.

use std::io::Write;

use rmpv::{Value as MessagePack, ValueRef};

use super::raw::normalise;
use super::{ImageFormat, encode_npy, npy, tensor_proto, wav_file};
use crate::buffer::Buffer;
use crate::column::{Array, Column, Gatherer, Value};
use crate::error::{Error, Partial, Result};
use crate::schema::{DType, Encoding, Number, Raw, StoredField};

/// The bytes of each row. An image is a file of the kind that `name` ends in, or else a PNG,
/// or a TIFF if no PNG holds it. Audio is a WAV file.
pub(crate) fn encode(encoding: &Encoding, name: &str, column: &Column) -> Partial<Column> {
    let extension = name.rsplit('.').next().unwrap_or_default().to_lowercase();
    let image = ImageFormat::of_extension(&extension);
    column.map_to_bytes(|row, out| {
        match (encoding, column.value(row)) {
            (Encoding::Raw(layout), Value::Array(array)) => raw(&array, layout, out),
            (Encoding::Zlib(layout), Value::Array(array)) => {
                let mut elements = Buffer::default();
                raw(&array, layout, &mut elements);
                let mut stream = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::default());
                stream.write_all(&elements)?;
                out.extend(&stream.finish()?);
            }
            (Encoding::Image(_), Value::Array(pixels)) => {
                out.extend(&image.unwrap_or_else(|| ImageFormat::lossless_for(&pixels)).encode(&pixels)?)
            }
            (Encoding::Audio(audio), Value::Array(samples)) => {
                let unknown =
                    || Error::argument("samples do not tell their rate").remedy("Give audio(rate=...)");
                out.extend(&wav_file(&samples, audio.rate.ok_or_else(unknown)?)?)
            }
            (Encoding::TensorProto, Value::Array(array)) => {
                out.extend(&tensor_proto::header(&array));
                raw(&array, &Raw::PLAIN, out);
            }
            (Encoding::Npy, Value::Array(array)) => out.extend(&encode_npy(&array)),
            (Encoding::Npy, Value::List(items)) if let Some(file) = npy::of_texts(items.clone()) => {
                out.extend(&file)
            }
            (Encoding::Integer, Value::Array(array))
                if array.shape().is_empty()
                    && let Some(Number::Int(value)) = array.dtype().number(array.bytes(), 0) =>
            {
                out.extend(value.to_string().as_bytes())
            }
            (Encoding::MessagePack, value) => {
                let mut bytes = Vec::new();
                rmpv::encode::write_value(&mut bytes, &to_msgpack(value)?).map_err(std::io::Error::from)?;
                out.extend(&bytes);
            }
            _ => {
                let cause = format!("the value cannot be stored as {}", encoding.name());
                return Err(Error::schema(cause).remedy("Lists of any kind fit encoding=\"msgpack\""));
            }
        }
        Ok(())
    })
}

fn raw(array: &Array<'_>, layout: &Raw, out: &mut Buffer) {
    let start = out.len();
    match array.elements::<f32>().filter(|_| layout.bfloat16) {
        Some(floats) => floats.iter().for_each(|&float| out.push(half::bf16::from_f32(float))),
        None => out.extend(array.bytes()),
    }
    normalise(
        &mut out[start..],
        if layout.bfloat16 { DType::UInt16 } else { array.dtype() },
        layout.big_endian,
    );
}

/// As nested lists.
fn to_msgpack(value: Value<'_>) -> Result<MessagePack> {
    Ok(match value {
        Value::Bytes(bytes) | Value::Document(_, bytes) => bytes.into(),
        Value::Str(text) => text.into(),
        Value::List(items) => MessagePack::Array(items.map(to_msgpack).collect::<Result<_>>()?),
        Value::Array(array) if !array.shape().is_empty() => MessagePack::Array(
            (0..)
                .map_while(|index| array.item(index))
                .map(Value::Array)
                .map(to_msgpack)
                .collect::<Result<_>>()?,
        ),
        Value::Array(array) => match (array.dtype(), array.dtype().number(array.bytes(), 0)) {
            (DType::Bool, Some(Number::Int(value))) => (value != 0).into(),
            (DType::UInt64, Some(Number::Int(value))) => (value as u64).into(),
            (_, Some(Number::Int(value))) => (value as i64).into(),
            (DType::Float64, Some(Number::Float(value))) => value.into(),
            (_, Some(Number::Float(value))) => (value as f32).into(),
            (dtype, None) => return Err(Error::schema(format!("MessagePack has no {dtype}"))),
        },
        Value::Missing => MessagePack::Nil,
        Value::Sparse(_) => return Err(Error::schema("MessagePack has no sparse vectors")),
    })
}

/// The values of `stored_field` again, from the MessagePack that [`encode`] made of them.
pub(crate) fn lists_of_msgpack(stored: &Column, stored_field: &StoredField) -> Partial<Column> {
    let mut values = Gatherer::default();
    for (row, bytes) in stored.each_string().enumerate() {
        let parsed =
            if stored.is_missing(row) { Ok(ValueRef::Nil) } else { super::document::parse_msgpack(bytes) };
        if let Err(error) = parsed.and_then(|parsed| gather(&parsed, &mut values)) {
            return Partial { good: Column::absent(row, stored_field), error: Some(error) };
        }
    }
    values.take(Some(stored_field.dtype), stored_field.rank()).map(|gathered| gathered.column)
}

fn gather(parsed: &ValueRef<'_>, out: &mut Gatherer) -> Result<()> {
    match parsed {
        ValueRef::Nil => Ok(()).inspect(|()| out.missing()),
        &ValueRef::Boolean(value) => out.array(DType::Bool, &[], &[value.into()]),
        ValueRef::Integer(value) => match value.as_i64() {
            Some(value) => out.number(value),
            None => out.number(value.as_u64().unwrap_or_default()),
        },
        &ValueRef::F32(value) => out.number(value),
        &ValueRef::F64(value) => out.number(value),
        ValueRef::String(text) => out.string(text.is_str(), text.as_bytes()),
        ValueRef::Binary(bytes) => out.string(false, bytes),
        ValueRef::Array(items) => {
            out.list(|out| items.iter().try_for_each(|item| gather(item, out)).map(|()| items.len()))
        }
        _ => Err(Error::schema("the MessagePack value is not the list that was written")),
    }
}
