//! File names made from a record's values.

use std::path::PathBuf;

use unspool::Value;

use crate::failure::{Failure, Result};

pub const INDEX: &str = "index";
pub const RECORD: &str = "__record__";

enum Piece {
    Text(char),
    Value { name: String, width: usize, zeros: bool },
}

/// Stretches of pieces, with whether each may be left out.
pub struct Template(Vec<(Vec<Piece>, bool)>);

impl Template {
    pub fn parse(text: &str) -> Result<Self> {
        let wrong = |cause: String| Failure::Usage(format!("--to {text:?}: {cause}"));
        let lone = |c: char| wrong(format!("{c} has no partner; write it twice to have it in the name"));
        let (mut done, mut pieces, mut optional, mut rest) = (Vec::new(), Vec::new(), false, text);
        while let Some(c) = rest.chars().next() {
            rest = &rest[c.len_utf8()..];
            match c {
                '{' | '}' | '[' | ']' if rest.starts_with(c) => {
                    rest = &rest[1..];
                    pieces.push(Piece::Text(c));
                }
                '{' => {
                    let (inside, after) = rest.split_once('}').ok_or_else(|| lone(c))?;
                    let (name, format) = inside.rsplit_once(':').unwrap_or((inside, ""));
                    let digits = format.strip_suffix('d').unwrap_or(format);
                    let width = if digits.is_empty() { Ok(0u8) } else { digits.parse() };
                    let width = width.map_err(|_| wrong(format!("{format:?} is not a width such as 05d")))?;
                    if name.is_empty() {
                        return Err(wrong("{} needs a field's name in it".to_owned()));
                    }
                    pieces.push(Piece::Value {
                        name: name.to_owned(),
                        width: width.into(),
                        zeros: digits.starts_with('0'),
                    });
                    rest = after;
                }
                '[' | ']' if optional == (c == ']') => {
                    // With no value to be missing, they belong to a name such as `photos [2024]`.
                    if optional && pieces.iter().all(|piece| matches!(piece, Piece::Text(_))) {
                        pieces.insert(0, Piece::Text('['));
                        pieces.push(Piece::Text(']'));
                    }
                    done.push((std::mem::take(&mut pieces), optional));
                    optional = !optional;
                }
                '}' | '[' | ']' => return Err(lone(c)),
                _ => pieces.push(Piece::Text(c)),
            }
        }
        done.push((pieces, false));
        if optional { Err(lone('[')) } else { Ok(Self(done)) }
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().flat_map(|(pieces, _)| pieces).filter_map(|piece| match piece {
            Piece::Value { name, .. } => Some(name.as_str()),
            Piece::Text(_) => None,
        })
    }

    /// In lower case; empty unless the template itself spells one out.
    pub fn extension(&self) -> String {
        let pieces = self.0.iter().flat_map(|(pieces, _)| pieces);
        let text: String = pieces.map(|piece| if let Piece::Text(c) = piece { *c } else { '/' }).collect();
        text.rsplit_once('.')
            .filter(|(_, end)| !end.contains('/'))
            .map_or(String::new(), |(_, end)| end.to_lowercase())
    }

    /// Fails with the name of a value that is needed and absent.
    pub fn render(&self, text_of: impl Fn(&str) -> Option<String>) -> std::result::Result<PathBuf, &str> {
        // The parts of the path, with whether a value has a share in each.
        let mut parts = vec![(String::new(), false)];
        'stretches: for (pieces, optional) in &self.0 {
            let mut grown = parts.clone();
            for piece in pieces {
                let last = grown.len() - 1;
                match piece {
                    Piece::Text('/') => grown.push((String::new(), false)),
                    Piece::Text(c) => grown[last].0.push(*c),
                    Piece::Value { name, width, zeros } => match text_of(name) {
                        Some(text) => {
                            let text = text.replace(|c: char| c.is_control() || c == '/' || c == '\\', "_");
                            grown[last].0 += &padded(&text, *width, *zeros);
                            grown[last].1 = true;
                        }
                        None if *optional => continue 'stretches,
                        None => return Err(name),
                    },
                }
            }
            parts = grown;
        }
        let safe = |(part, has_value): (String, bool)| match part.as_str() {
            "" | "." | ".." if has_value => "_".repeat(part.len().max(1)),
            _ => part,
        };
        let path = parts.into_iter().map(safe).collect::<Vec<_>>().join("/");
        // With a stretch left out, a relative template must not turn absolute.
        let is_absolute = matches!(self.0[0].0.first(), Some(Piece::Text('/')));
        Ok(if is_absolute { &path } else { path.trim_start_matches('/') }.into())
    }
}

fn padded(text: &str, width: usize, zeros: bool) -> String {
    match text.strip_prefix('-') {
        Some(digits) if zeros => format!("-{digits:0>0$}", width.saturating_sub(1)),
        None if zeros => format!("{text:0>width$}"),
        _ => format!("{text:>width$}"),
    }
}

/// A single value as part of a name.
pub fn text_of(value: Value<'_>) -> Option<String> {
    match value {
        Value::Str(text) => Some(text.to_owned()),
        Value::Bytes(bytes) => Some(String::from_utf8_lossy(bytes).into_owned()),
        Value::Array(ref array) if array.shape().is_empty() => Some(value.to_string()),
        _ => None,
    }
}
