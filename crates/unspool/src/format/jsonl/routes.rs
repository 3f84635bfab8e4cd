//! Which keys lead to the wanted fields. A key may have a `/` in it, so a name alone does not say.

use std::collections::HashMap;

use indexmap::IndexMap;

use crate::record::{ParseRequest, WantedField};
use crate::schema::arrow_types::WHOLE;
use crate::schema::{DType, FieldPlace, JsonColumn, JsonType};

/// Of a name that the sample lacks, so many parts are tried both as one key and as several.
const MOST_PARTS: usize = 8;

/// A place in the records. The first is the record itself.
#[derive(Default)]
pub(super) struct Node {
    /// With a `/` after each key.
    pub path: String,
    /// In the usual order. Those that the sample had and no want has are `None`.
    pub members: IndexMap<String, Option<usize>>,
    /// The wants that take its values, and those that take them as JSON.
    pub typed: Vec<usize>,
    pub documents: Vec<usize>,
    /// The former, and all wants of its members.
    pub within: Vec<usize>,
    /// Whether a member that is not wanted is an error.
    pub is_closed: bool,
}

/// How one want is read.
pub(super) struct Leaf {
    pub dtype: DType,
    /// The lists around each value.
    pub rank: usize,
}

/// What the sample showed of a name.
struct Seen<'a> {
    keys: Vec<&'a str>,
    column: JsonColumn<'a>,
    lists: usize,
    /// Among the members of its object.
    place: usize,
}

pub(super) fn routes(request: &ParseRequest) -> (Vec<Node>, Vec<Leaf>) {
    let mut seen = HashMap::new();
    request.json.iter().for_each(|json| list(json, &[], 0, &mut seen));
    let (mut nodes, mut leaves) = (vec![Node::default()], Vec::new());
    for (nth, want) in request.wants.iter().enumerate() {
        let (leaf, is_document, routes) = match (want.name.strip_prefix(WHOLE), seen.get(&want.name)) {
            (Some(root), _) => (Leaf { dtype: DType::Bytes, rank: 0 }, true, vec![vec![root]]),
            (_, Some(own)) => {
                let is_document = matches!(own.column, JsonColumn::Document) && takes_json(want);
                (Leaf { dtype: want.dtype, rank: rank(want, Some(own)) }, is_document, vec![own.keys.clone()])
            }
            _ => (Leaf { dtype: want.dtype, rank: rank(want, None) }, false, guesses(&want.name, 0, &seen)),
        };
        for keys in routes {
            let mut at = 0;
            for key in keys {
                add(&mut nodes[at].within, nth);
                at = member(&mut nodes, at, key);
            }
            let Node { typed, documents, within, .. } = &mut nodes[at];
            if is_document {
                documents.push(nth);
            } else {
                typed.push(nth);
                add(within, nth);
            }
        }
        leaves.push(leaf);
    }
    close(&mut nodes, 0, request.all);
    expect_members(&mut nodes, &seen);
    (nodes, leaves)
}

fn list<'a>(objects: &'a JsonType, outer: &[&'a str], lists: usize, seen: &mut HashMap<String, Seen<'a>>) {
    for (place, member) in objects.members(lists).enumerate() {
        let keys = [outer, &[member.key]].concat();
        if let JsonColumn::Struct(objects) = member.column {
            list(objects, &keys, member.lists, seen);
        }
        seen.insert(keys.join("/"), Seen { keys, column: member.column, lists: member.lists, place });
    }
}

/// Unless it is declared as text or numbers, which only some of its values are.
fn takes_json(want: &WantedField) -> bool {
    want.dtype == DType::Bytes || (want.dtype == DType::Str && want.guessed)
}

fn rank(want: &WantedField, seen: Option<&Seen<'_>>) -> usize {
    let is_encoded = want.finished.is_none() && want.dtype.is_string();
    match seen.map(|it| (it.column, it.lists)) {
        Some((JsonColumn::Values(_), lists)) => lists,
        Some((JsonColumn::Document, lists)) if takes_json(want) => lists,
        Some((_, lists)) if is_encoded => lists.max(usize::from(want.place == FieldPlace::Steps)),
        None if is_encoded => usize::from(want.place == FieldPlace::Steps),
        _ => want.layout().rank(),
    }
}

/// The keys that `name` could stand for from `start` on.
fn guesses<'a>(name: &'a str, start: usize, seen: &HashMap<String, Seen<'_>>) -> Vec<Vec<&'a str>> {
    let mut all = vec![vec![&name[start..]]];
    let ends = name[start..].match_indices('/').map(|(at, _)| start + at);
    for end in ends.take(if name.matches('/').count() < MOST_PARTS { MOST_PARTS } else { 1 }) {
        if seen.get(&name[..end]).is_none_or(|it| !matches!(it.column, JsonColumn::Values(_))) {
            all.extend(
                guesses(name, end + 1, seen).iter().map(|rest| [&[&name[start..end]], &rest[..]].concat()),
            );
        }
    }
    all
}

fn add(wants: &mut Vec<usize>, want: usize) {
    if wants.last() != Some(&want) {
        wants.push(want);
    }
}

fn member(nodes: &mut Vec<Node>, parent: usize, key: &str) -> usize {
    if let Some(&Some(known)) = nodes[parent].members.get(key) {
        return known;
    }
    let (new, path) = (nodes.len(), format!("{}{key}/", nodes[parent].path));
    nodes[parent].members.insert(key.to_owned(), Some(new));
    nodes.push(Node { path, ..Node::default() });
    new
}

/// A document has all that lies within it.
fn close(nodes: &mut [Node], at: usize, is_closed: bool) {
    let is_closed = is_closed && nodes[at].documents.is_empty();
    nodes[at].is_closed = is_closed;
    let members: Vec<usize> = nodes[at].members.values().flatten().copied().collect();
    members.into_iter().for_each(|member| close(nodes, member, is_closed));
}

/// With all members in the order of the sample, most keys are found by one comparison.
fn expect_members(nodes: &mut [Node], seen: &HashMap<String, Seen<'_>>) {
    let mut by_parent: HashMap<&str, Vec<(usize, &str)>> = HashMap::new();
    for (name, Seen { keys, place, .. }) in seen {
        let key = keys[keys.len() - 1];
        by_parent.entry(&name[..name.len() - key.len()]).or_default().push((*place, key));
    }
    for node in nodes.iter_mut().filter(|node| !node.members.is_empty()) {
        let mut usual = by_parent.remove(node.path.as_str()).unwrap_or_default();
        usual.sort_unstable();
        let wanted = std::mem::take(&mut node.members);
        node.members.extend(usual.into_iter().map(|(_, key)| (key.to_owned(), None)).chain(wanted));
    }
}
