//! Values that carry their own dtype and shape.

use super::{limits, pieces, with_mode};
use crate::codec::{self, Context, npy};
use crate::column::{Column, Value};
use crate::error::Partial;
use crate::limits::Limits;
use crate::schema::{ContentGuess, DType, Dim, Encoding, Field};

const CASTS: [DType; 4] = [DType::Float64, DType::Int8, DType::Bool, DType::Str];

fn context(limits: &Limits) -> Context<'_> {
    Context { limits, sizes: &|_, _| unreachable!("no field gives a size"), seed: &|_| 0, view: None }
}

fn values(column: &Column) -> Vec<Value<'_>> {
    (0..column.len()).map(|row| column.value(row)).collect()
}

/// As guessed, or with any sizes, or with those and another dtype.
fn field(guess: ContentGuess, mode: u8) -> Field {
    let mut field = Field::of_guess(guess);
    if mode & 1 != 0 {
        field.dims.fill(Dim::Any);
    }
    if let Some(&dtype) = CASTS.get(usize::from(mode >> 1).wrapping_sub(1)) {
        (field.dtype, field.guessed_dtype) = (dtype, false);
    }
    field
}

/// Decodes, and checks that numbers survive being written and read again.
fn round_trip(encoding: Encoding, field: &Field, stored: &[&[u8]]) -> Partial<Column> {
    let decoded = codec::decode(&encoding, field, Column::of_strings(false, stored), context(&limits()));
    if !field.dtype.is_string() {
        let written = codec::encode(&encoding, "", &decoded.good).into_result().unwrap();
        let again = codec::decode(&encoding, field, written, context(&Limits::NONE)).into_result().unwrap();
        assert_eq!(values(&again), values(&decoded.good));
    }
    decoded
}

/// Each piece is a serialized tensor.
pub fn tensor_proto(input: &[u8]) {
    let (mode, input) = with_mode(input);
    let stored: Vec<&[u8]> = pieces(input).collect();
    if let Some(guess) = codec::sniff(stored[0], &limits()).filter(|it| it.encoding == Encoding::TensorProto)
    {
        round_trip(Encoding::TensorProto, &field(guess, mode), &stored);
    }
}

/// Pieces are in turn the text of a header and the elements.
pub fn npy(input: &[u8]) {
    let (mode, input) = with_mode(input);
    let header = |text: &[u8]| {
        let (version, size) = (mode >> 6, (text.len() as u32).to_le_bytes());
        let prefix = [&[version, 0], &size[..if version == 1 { 2 } else { 4 }]].concat();
        [npy::MAGIC, if version == 0 { &[] } else { &prefix }, text].concat()
    };
    let parts: Vec<&[u8]> = pieces(input).collect();
    let files: Vec<Vec<u8>> =
        parts.chunks(2).map(|pair| [header(pair[0]), pair[1..].concat()].concat()).collect();
    let layout = npy::ArrayLayout::parse(&files[0]);
    if let Ok(npy::ArrayLayout { descr, shape, .. }) = &layout
        && npy::element_size(descr).is_some()
    {
        let again = npy::ArrayLayout::parse(&npy::encode_header(descr, shape)).unwrap();
        assert_eq!((&again.descr, &again.shape), (descr, shape));
    }
    let Ok(Some(guess)) = npy::guess(&files[0]) else { return };
    assert!(guess.dims.iter().map(Dim::fixed).eq(layout.unwrap().shape.into_iter().map(Some)));
    let (field, stored) = (field(guess, mode & 0x3f), files.iter().map(|it| &it[..]).collect::<Vec<_>>());
    let whole = round_trip(Encoding::Npy, &field, &stored);
    let halves = || stored.iter().map(|file| file.split_at(npy::header_size(file).min(file.len())));
    let headers = Column::of_strings(false, halves().map(|it| it.0));
    let elements = Column::of_strings(false, halves().map(|it| it.1));
    assert_eq!(
        values(&npy::decode_apart(&headers, elements, &field, context(&limits())).good),
        values(&whole.good)
    );
}
