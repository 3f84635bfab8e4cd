//! `unspool inspect` on a pack: its documents, word lists and tensors.

use std::io::Write;
use std::path::Path;

use serde_json::{Map, Value as Json, json};
use unspool::internal::{printable, public_name, shape_text, size_text, table};
use unspool::{Document, Pack, Tensor, Value};

use crate::failure::Result;
use crate::input::Input;
use crate::terminal::{room_after, with_commas};

const SHOWN_WORDS: usize = 5;

/// With `all`, every tensor is read too, and an error is reported after the description.
pub fn run(path: &Path, input: &Input, all: bool, json: bool, out: &mut impl Write) -> Result {
    let pack = input.open_pack(path)?;
    let path = &public_name(path);
    if json {
        writeln!(out, "{:#}", to_json(&pack, path))?;
    } else {
        write(&pack, path, out)?;
    }
    Ok(if all { pack.check() } else { Ok(()) }?)
}

fn format(pack: &Pack<'_>) -> String {
    pack.format.map(|format| format.to_string()).unwrap_or_default()
}

fn write(pack: &Pack<'_>, path: &Path, out: &mut impl Write) -> Result {
    writeln!(out, "format   {}, {}", format(pack), pack.compression.unwrap_or("uncompressed"))?;
    writeln!(out, "file     {}", printable(&path.to_string_lossy()))?;
    writeln!(out, "size     {}", size_text(pack.size.unwrap_or_default()))?;
    writeln!(out, "tensors  {}", with_commas(pack.tensors.len() as u64))?;
    let document = |(name, text): &(String, String)| {
        let room = room_after(name.len().max(8) + 16);
        vec![name.clone(), format!("{:.room$}", Value::Document(Document::Json, text.as_bytes()))]
    };
    let vocab = |(name, words): &(String, Vec<String>)| {
        let mut shown: Vec<_> =
            words.iter().take(SHOWN_WORDS).map(|word| format!("{:.24}", Value::Str(word))).collect();
        shown.extend((words.len() > SHOWN_WORDS).then(|| "…".to_owned()));
        vec![name.clone(), with_commas(words.len() as u64), shown.join(", ")]
    };
    let tensor = |tensor: &Tensor<'_>| {
        vec![
            tensor.name().to_owned(),
            tensor.dtype(),
            shape_text(tensor.shape()),
            size_text(tensor.size() as u64),
        ]
    };
    let other = |other: &Tensor<'_>| vec![other.name().to_owned(), size_text(other.size() as u64)];
    section(&["document", "content"], pack.documents.iter().map(document), out)?;
    section(&["vocab", "words", "first"], pack.vocabs.iter().map(vocab), out)?;
    section(&["tensor", "dtype", "shape", "size"], pack.tensors.iter().map(tensor), out)?;
    section(&["other member", "size"], pack.others.iter().map(other), out)
}

fn section(titles: &[&str], rows: impl Iterator<Item = Vec<String>>, out: &mut impl Write) -> Result {
    let mut lines = vec![titles.iter().map(|&title| title.to_owned()).collect()];
    lines.extend(rows.map(|row| row.iter().map(|cell| printable(cell).into_owned()).collect::<Vec<_>>()));
    if lines.len() > 1 {
        writeln!(out, "\n{}", table(&lines))?;
    }
    Ok(())
}

fn to_json(pack: &Pack<'_>, path: &Path) -> Json {
    let document = |(name, text): &(String, String)| {
        let mut line = Vec::new();
        let written = Value::Document(Document::Json, text.as_bytes()).write_json(&mut line);
        let parsed = written.ok().and_then(|()| serde_json::from_slice(&line).ok());
        (name.clone(), parsed.unwrap_or_else(|| json!(text)))
    };
    let vocab = |(name, words): &(String, Vec<String>)| {
        (name.clone(), json!({"words": words.len(), "first": words[..words.len().min(SHOWN_WORDS)]}))
    };
    let tensor = |tensor: &Tensor<'_>| {
        (
            tensor.name().to_owned(),
            json!({"dtype": tensor.dtype(), "shape": tensor.shape(), "size": tensor.size()}),
        )
    };
    json!({
        "version": 1,
        "format": format(pack),
        "compression": [pack.compression.unwrap_or("none")],
        "files": [path.to_string_lossy()],
        "size": pack.size,
        "documents": pack.documents.iter().map(document).collect::<Map<_, _>>(),
        "vocabs": pack.vocabs.iter().map(vocab).collect::<Map<_, _>>(),
        "tensors": pack.tensors.iter().map(tensor).collect::<Map<_, _>>(),
        "other_members": pack.others.iter().map(Tensor::name).collect::<Vec<_>>(),
    })
}
