//! A column for each wanted member, from one pass over each document.

use super::json::Json;
use super::msgpack::MessagePack;
use super::{Cursor, Depth, Token};
use crate::buffer::Buffer;
use crate::column::{Column, mark, push_number};
use crate::error::{Error, ErrorKind, Partial, Result};
use crate::limits::Limits;
use crate::schema::{DType, Dim, Encoding, Member, Number, StoredField};
use crate::text::shape_text;

pub(crate) struct WantedMember {
    pub member: Member,
    /// Under the output name, for errors.
    pub layout: StoredField,
    /// Whether those were inferred, so that a value of another kind or rank must not be converted.
    pub guessed_dtype: bool,
    pub guessed_shape: bool,
}

/// Each column goes up to its own first error, or to that of an earlier one.
pub(crate) fn member_columns(
    documents: &Column,
    wants: &[WantedMember],
    limits: &Limits,
) -> Vec<Partial<Column>> {
    match wants.first().map(|it| it.member.encoding) {
        Some(Encoding::Json) => columns::<Json<'_>>(documents, wants, Depth(0, limits)),
        _ => columns::<MessagePack<'_>>(documents, wants, Depth(0, limits)),
    }
}

/// What is left of a path. `None` at the member itself.
type Path<'p> = Option<&'p [u8]>;

/// What is left of `path` within the value of `key`, if it leads there. A key may have a `/` in it.
#[inline]
fn follow<'p>(path: &'p [u8], key: &[u8]) -> Option<Path<'p>> {
    match path.strip_prefix(key)? {
        [] => Some(None),
        [b'/', rest @ ..] => Some(Some(rest)),
        _ => None,
    }
}

/// Keeps the value whose key covers most of the path, so that `a` does not hide `a/b`. Of equal keys, the last counts.
#[inline]
fn keep_closest<'p, C>(best: &mut Option<(C, Path<'p>)>, value: C, rest: Path<'p>) {
    if best.as_ref().is_none_or(|(_, other)| rest.map(<[u8]>::len) <= other.map(<[u8]>::len)) {
        *best = Some((value, rest));
    }
}

fn columns<'a, C: Cursor<'a>>(
    documents: &'a Column,
    wants: &[WantedMember],
    depth: Depth<'_>,
) -> Vec<Partial<Column>> {
    let mut builders: Vec<Builder<'_>> = wants.iter().map(Builder::new).collect();
    let mut starts = vec![None; wants.len()];
    for (row, document) in documents.each_string().enumerate() {
        starts.fill(None);
        let is_missing = documents.is_missing(row) || (document.is_empty() && wants[0].member.may_be_empty);
        let found = if is_missing { Ok(()) } else { find(C::new(document), wants, &mut starts, depth) };
        let skip = "Skip such records with on_error=\"skip\" (--on-error skip)";
        let mut found =
            found.map_err(|it| if it.kind() == ErrorKind::Corrupt { it.remedy(skip) } else { it });
        let failed = builders.iter_mut().zip(&starts).any(|(builder, start)| {
            let pushed = std::mem::replace(&mut found, Ok(())).and_then(|()| match *start {
                Some((mut cursor, path)) => builder.item(&mut cursor, path, 0, depth),
                None => builder.end(Found::Nothing, 0),
            });
            builder.error = pushed.err();
            builder.error.is_some()
        });
        if failed {
            break;
        }
    }
    builders.into_iter().map(Builder::finish).collect()
}

/// Notes where each path goes on. As in Python, the last of equal keys counts, so it looks at them all.
fn find<'a, 'w, C: Cursor<'a>>(
    start: C,
    wants: &'w [WantedMember],
    starts: &mut [Option<(C, Path<'w>)>],
    depth: Depth<'_>,
) -> Result<()> {
    let (mut cursor, paths) = (start, || wants.iter().map(|it| it.member.path.as_bytes()));
    if let Token::Object(items) = cursor.token()? {
        cursor.each_member(items, depth, |key, value| {
            let Some(key) = key.key() else { return };
            for (path, slot) in paths().zip(&mut *starts) {
                if let Some(rest) = follow(path, &key) {
                    keep_closest(slot, value, rest);
                }
            }
        })?;
    } else {
        cursor = start;
        cursor.skip(depth)?;
        paths().zip(starts).for_each(|(path, slot)| *slot = Some((start, Some(path))));
    }
    cursor.finish()
}

enum Found {
    Nothing,
    Element,
    List(usize),
}

/// A cell is a record's array, or that of one of its steps.
struct Builder<'w> {
    want: &'w WantedMember,
    /// The ends and the missing flags of each level of steps, and last those of the cells.
    levels: Vec<(Vec<i64>, Vec<bool>)>,
    values: Buffer,
    string_ends: Vec<i64>,
    /// Of the cell that is being read: its elements, the lists around each, and the sizes of those.
    count: usize,
    rank: Option<usize>,
    shape: Vec<Option<usize>>,
    /// Of each cell, if their numbers of elements cannot tell.
    shapes: Option<Vec<i64>>,
    error: Option<Error>,
}

impl<'w> Builder<'w> {
    fn new(want: &'w WantedMember) -> Self {
        let open = want.layout.dims.iter().filter(|dim| **dim == Dim::Any).count();
        Self {
            want,
            levels: vec![(vec![0], Vec::new()); want.layout.steps + 1],
            values: Buffer::default(),
            string_ends: vec![0],
            count: 0,
            rank: None,
            shape: Vec::new(),
            shapes: (open > 1).then(Vec::new),
            error: None,
        }
    }

    /// Adds a value that has `lists` around it.
    fn item<'a>(
        &mut self,
        cursor: &mut impl Cursor<'a>,
        path: Path<'_>,
        lists: usize,
        depth: Depth<'_>,
    ) -> Result<()> {
        let found = self.value(cursor, path, lists, depth)?;
        self.end(found, lists)
    }

    /// The whole document is known to be sound, and not too deep.
    fn value<'a>(
        &mut self,
        cursor: &mut impl Cursor<'a>,
        path: Path<'_>,
        lists: usize,
        depth: Depth<'_>,
    ) -> Result<Found> {
        if let Some(within) = self.want.member.whole_within.filter(|&it| path.is_none() && it <= lists) {
            if lists > within {
                return Err(
                    Error::schema("its path leads through a list").remedy("Declare it with steps(...)")
                );
            }
            let start = cursor.rest();
            return match cursor.skip(depth)? {
                Token::Null => Ok(Found::Nothing),
                _ => self.element(Token::Binary(&start[..start.len() - cursor.rest().len()])),
            };
        }
        match (cursor.token()?, path) {
            (Token::List(mut items), _) => {
                while cursor.more(&mut items)? {
                    self.item(cursor, path, lists + 1, depth)?;
                }
                // Some writers give `[]` for an object with no members.
                let StoredField { steps, dims, .. } = &self.want.layout;
                let is_absent =
                    path.is_some() && items.read == 0 && lists == *steps && dims.first() != Some(&Dim::Any);
                Ok(if is_absent { Found::Nothing } else { Found::List(items.read) })
            }
            (Token::Object(items), Some(path)) => {
                let mut best = None;
                cursor.each_member(items, depth, |key, value| {
                    if let Some(rest) = key.key().and_then(|key| follow(path, &key)) {
                        keep_closest(&mut best, value, rest);
                    }
                })?;
                best.map_or(Ok(Found::Nothing), |(mut value, rest)| {
                    self.value(&mut value, rest, lists, depth)
                })
            }
            (Token::Null, _) | (_, Some(_)) => Ok(Found::Nothing),
            (token, None) => self.element(token),
        }
    }

    fn element(&mut self, token: Token<'_>) -> Result<Found> {
        let (dtype, is_guessed) = (self.want.layout.dtype, self.want.guessed_dtype);
        let wrong =
            || Error::schema(format!("the record has {} where {dtype} is expected", token.description()));
        match token {
            Token::Text(_) | Token::Escaped(_) | Token::Binary(_) if dtype.is_string() => {
                let invalid = || Error::corrupt("its text has an escape that stands for no character");
                self.values.extend(&token.string().ok_or_else(invalid)?[..]);
                self.string_ends.push(self.values.len() as i64);
            }
            _ if dtype.is_string() => return Err(wrong()),
            _ if is_guessed && matches!(token, Token::Bool(_)) != (dtype == DType::Bool) => {
                return Err(wrong());
            }
            _ => {
                let number = match token {
                    Token::Bool(value) => Number::Int(value.into()),
                    _ => token.number().ok_or_else(wrong)?,
                };
                let is_rounded = is_guessed && dtype.is_float() && !number.is_exact_as_f64();
                (push_number(&mut self.values, number, dtype).filter(|()| !is_rounded))
                    .ok_or_else(|| Error::schema(format!("{number} does not fit {dtype}")))?;
            }
        }
        self.count += 1;
        Ok(Found::Element)
    }

    fn end(&mut self, found: Found, lists: usize) -> Result<()> {
        let Some(axis) = lists.checked_sub(self.want.layout.steps) else {
            return match found {
                Found::Nothing => self.end_row(lists, None),
                Found::List(len) => self.end_row(lists, Some(len)),
                Found::Element => {
                    Err(Error::schema("the record has a single value where a list is expected"))
                }
            };
        };
        let is_even = match found {
            Found::Nothing if axis == 0 => {
                self.shapes.iter_mut().for_each(|it| it.extend(self.want.layout.dims.iter().map(|_| 0)));
                return self.end_row(lists, None);
            }
            Found::Nothing => {
                return Err(Error::schema("an item of its list is missing, which an array cannot show")
                    .remedy("Declare it with steps(tensor(default=None)), whose steps can be missing"));
            }
            Found::Element => *self.rank.get_or_insert(axis) == axis,
            Found::List(len) => {
                self.shape.resize(self.shape.len().max(axis + 1), None);
                *self.shape[axis].get_or_insert(len) == len
            }
        };
        if !is_even || (axis == 0 && self.rank.is_some_and(|rank| rank != self.shape.len())) {
            return Err(Error::schema("its items differ in shape").remedy("Declare it with steps(...)"));
        }
        if axis == 0 { self.end_cell() } else { Ok(()) }
    }

    /// As in a typed file, only a value of another rank than the declared one is reshaped.
    fn end_cell(&mut self) -> Result<()> {
        let (dims, shape) = (&self.want.layout.dims, &self.shape);
        let fits = if shape.len() == dims.len() || (self.count == 0 && shape.len() < dims.len()) {
            dims.iter().zip(shape).all(|(dim, size)| *dim == Dim::Any || dim.fixed() == *size)
        } else {
            !self.want.guessed_shape && self.shapes.is_none()
        };
        if !fits {
            let (found, wanted) = (shape_text(shape.iter().flatten()), shape_text(dims));
            return Err(Error::schema(format!(
                "the record has the shape {found} where {wanted} is expected"
            )));
        }
        let size =
            |(axis, dim): (usize, &Dim)| shape.get(axis).copied().flatten().or(dim.fixed()).unwrap_or(0);
        self.shapes.iter_mut().for_each(|it| it.extend(dims.iter().enumerate().map(|it| size(it) as i64)));
        self.shape.clear();
        self.rank = None;
        let count = std::mem::take(&mut self.count);
        self.end_row(self.want.layout.steps, Some(count))
    }

    fn end_row(&mut self, level: usize, len: Option<usize>) -> Result<()> {
        let (ends, missing) = &mut self.levels[level];
        if len.is_none() {
            mark(missing, ends.len() - 1);
        }
        ends.push(ends[ends.len() - 1] + len.unwrap_or(0) as i64);
        Ok(())
    }

    fn finish(self) -> Partial<Column> {
        let WantedMember { member, layout, guessed_dtype, guessed_shape } = self.want;
        let elements = match layout.dtype.is_string() {
            true => Column::strings(false, self.values, self.string_ends),
            false => Column::scalars(layout.dtype, self.values),
        };
        let wrap = |items, (ends, missing)| Column::list(ends, items).with_missing(missing);
        let mut good = self.levels.into_iter().rev().fold(elements, wrap);
        good.truncate(usize::MAX);
        let mut shapes = self.shapes;
        let mut shape = |cells: Column| match shapes.take() {
            Some(shapes) => Partial::whole(cells.shaped(&layout.dims, shapes)),
            None => cells.reshape(&layout.dims, &|_, _| Ok(0)),
        };
        let Partial { good, error } = Partial { good, error: self.error }
            .then(|lists| lists.cast(layout.dtype))
            .then(|lists| lists.within(layout.steps, &mut shape));
        let is_sampled = member.is_sampled && (*guessed_dtype || *guessed_shape);
        let advise =
            |it: Error| if is_sampled && it.kind() == ErrorKind::Schema { it.beyond_sample() } else { it };
        Partial { good, error: error.map(|it| advise(it).in_field(&layout.name)) }
    }
}
