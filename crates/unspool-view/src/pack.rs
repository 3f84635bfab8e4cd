//! A pack: what it holds, the numbers of each tensor, and a search of its word lists.

use std::array::from_fn;
use std::path::Path;

use serde_json::{Value as Json, json};
use unspool::internal::{document_json, public_name, shape_text};
use unspool::{DType, Document, Pack, Tensor};

use crate::histogram::Histogram;
use crate::http::{Answer, Problem, Request};
use crate::numbers::{is_float, is_real};
use crate::text::{readable, shortened};

const WORDS: usize = 300;
const LONGEST_WORD: usize = 10_000;
const LONGEST_DOCUMENT: usize = 1 << 20;

pub fn route(pack: &Pack<'_>, path: &Path, request: &Request) -> Answer {
    let nth = || request.get::<usize>("nth");
    let absent = || Problem::absent("the pack has nothing at this address");
    let json = match request.path() {
        "/api/about" => about(pack, path),
        "/api/tensor" => statistics(pack.tensors.get(nth()?).ok_or_else(absent)?)?,
        "/api/document" => {
            let text = &pack.documents.get(nth()?).ok_or_else(absent)?.1;
            shortened(&readable(&document_json(Document::Json, text.as_bytes())), LONGEST_DOCUMENT).into()
        }
        "/api/words" => {
            let (text, from) =
                (request.optional::<String>("text")?.unwrap_or_default(), request.optional("from")?);
            search(&pack.vocabs.get(nth()?).ok_or_else(absent)?.1, &text, from.unwrap_or(0))
        }
        _ => return Err(absent()),
    };
    Ok(json.into())
}

fn about(pack: &Pack<'_>, path: &Path) -> Json {
    let tensor = |it: &Tensor<'_>| json!({"name": it.name(), "dtype": it.dtype(), "shape": shape_text(it.shape()), "size": it.size()});
    json!({
        "name": public_name(path).file_name().unwrap_or_default().to_string_lossy(),
        "format": pack.format.map(|format| format.to_string()),
        "size": pack.size,
        "tensors": pack.tensors.iter().map(tensor).collect::<Json>(),
        "documents": pack.documents.iter().map(|it| &*it.0).collect::<Json>(),
        "vocabs": pack.vocabs.iter().map(|(name, words)| json!({"name": name, "count": words.len()})).collect::<Json>(),
    })
}

/// The value of each byte in a float8 type, as `ml_dtypes` names it.
fn float8_values(dtype: &str) -> Option<[f64; 256]> {
    let (mantissa_bits, bias, is_not_finite): (u8, i32, fn(u8) -> bool) = match dtype {
        "float8_e4m3fn" => (3, 7, |byte| byte & 0x7f == 0x7f),
        "float8_e5m2" => (2, 15, |byte| byte & 0x7c == 0x7c),
        "float8_e4m3fnuz" => (3, 8, |byte| byte == 0x80),
        "float8_e5m2fnuz" => (2, 16, |byte| byte == 0x80),
        "float8_e8m0fnu" => {
            return Some(from_fn(|byte| if byte == 0xff { f64::NAN } else { 2f64.powi(byte as i32 - 127) }));
        }
        _ => return None,
    };
    let value = |byte: u8| {
        let exponent = i32::from((byte & 0x7f) >> mantissa_bits);
        let fraction = f64::from(byte & ((1 << mantissa_bits) - 1)) / f64::from(1 << mantissa_bits);
        let size = (f64::from(exponent.min(1)) + fraction) * 2f64.powi(exponent.max(1) - bias);
        if byte < 0x80 { size } else { -size }
    };
    Some(from_fn(|byte| if is_not_finite(byte as u8) { f64::NAN } else { value(byte as u8) }))
}

/// Null for what is no real number of 8 bits or more.
fn statistics(tensor: &Tensor<'_>) -> Answer<Json> {
    let name = tensor.dtype();
    let (dtype, float8) = (name.parse::<DType>().ok().filter(|&dtype| is_real(dtype)), float8_values(&name));
    if dtype.is_none() && float8.is_none() && name != "bfloat16" {
        return Ok(Json::Null);
    }
    let mut histogram = Histogram::new(dtype.is_some_and(|dtype| !is_float(dtype)));
    tensor.each_part(&mut |part| {
        match (dtype, &float8) {
            (Some(dtype), _) => histogram.add_all(dtype, part),
            (_, Some(values)) => part.iter().for_each(|&byte| histogram.add(values[usize::from(byte)])),
            _ => {
                part.as_chunks().0.iter().for_each(|&it| histogram.add(half::bf16::from_le_bytes(it).into()))
            }
        }
        Ok(())
    })?;
    Ok(histogram.json())
}

/// The words that hold `text` in any case: itself first, and then those that start with it.
fn search(words: &[String], text: &str, from: usize) -> Json {
    let text = text.to_lowercase();
    let rank = |(id, word): (usize, &String)| {
        let word = if text.is_empty() { String::new() } else { word.to_lowercase() };
        word.find(&text).map(|at| (at > 0, word.len() > text.len(), id))
    };
    let mut found: Vec<_> = words.iter().enumerate().filter_map(rank).collect();
    found.sort_unstable();
    let shown =
        found.iter().skip(from).take(WORDS).map(|&(.., id)| json!([id, shortened(&words[id], LONGEST_WORD)]));
    json!({"count": found.len(), "words": shown.collect::<Json>()})
}
