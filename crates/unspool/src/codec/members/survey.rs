//! Noting what the members of documents hold.

use super::json::Json;
use super::msgpack::MessagePack;
use super::{Cursor, Depth, Token};
use crate::column::Column;
use crate::error::Result;
use crate::limits::Limits;
use crate::schema::{DocumentSurvey, Encoding, ValueKind};

/// Damage is left for reading to report.
pub(crate) fn survey_members(
    documents: &Column,
    encoding: Encoding,
    limits: &Limits,
    survey: &mut DocumentSurvey,
) {
    let (depth, mut path) = (Depth(0, limits), String::new());
    for document in documents.each_string().filter(|it| !it.is_empty()) {
        let mut walk = Walk { survey, path: &mut path };
        let is_sound = match encoding {
            Encoding::Json => walk.document(Json::new(document), depth),
            _ => walk.document(MessagePack::new(document), depth),
        };
        survey.count(is_sound);
    }
}

struct Walk<'s> {
    survey: &'s mut DocumentSurvey,
    /// With a `/` before each key.
    path: &'s mut String,
}

impl Walk<'_> {
    /// Whether it is a sound object or list. No other has a say in the schema.
    fn document<'a>(&mut self, mut cursor: impl Cursor<'a>, depth: Depth<'_>) -> bool {
        let mut ahead = cursor;
        self.path.clear();
        matches!(ahead.skip(depth), Ok(Token::Object(_) | Token::List(_)))
            && ahead.finish().is_ok()
            && self.value(&mut cursor, 0, 0, depth).is_ok()
    }

    /// `lists` are around it, and `outer` of those are around its key too.
    fn value<'a>(
        &mut self,
        cursor: &mut impl Cursor<'a>,
        outer: usize,
        lists: usize,
        depth: Depth<'_>,
    ) -> Result<()> {
        let kind = match cursor.token()? {
            Token::List(mut items) => {
                while cursor.more(&mut items)? {
                    self.value(cursor, outer, lists + 1, depth)?;
                }
                ValueKind::List(items.read)
            }
            Token::Object(mut items) => {
                let length = self.path.len();
                while cursor.more(&mut items)? {
                    match cursor.key(depth)?.key().as_deref().map(str::from_utf8) {
                        Some(Ok(key)) => {
                            self.path.extend(["/", key]);
                            self.value(cursor, lists, lists, depth)?;
                            self.path.truncate(length);
                        }
                        _ => drop(cursor.skip(depth)?),
                    }
                }
                ValueKind::Object
            }
            Token::Null => ValueKind::Null,
            Token::Bool(_) => ValueKind::Bool,
            Token::Text(_) | Token::Escaped(_) => ValueKind::Text,
            Token::Binary(_) => ValueKind::Bytes,
            token => token.number().map_or(ValueKind::Other, ValueKind::Number),
        };
        if let Some(path) = self.path.strip_prefix('/') {
            self.survey.see(path, outer, lists, kind);
        }
        Ok(())
    }
}
