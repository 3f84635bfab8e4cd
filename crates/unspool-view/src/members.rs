//! The members of documents, which the filter offers beside the fields.

use std::collections::BTreeSet;

use serde_json::Value as Json;
use unspool::{Error, Field};

use crate::conditions::searched_as;
use crate::http::Answer;
use crate::source::{LoadedRecord, Source, describe};
use crate::text::json_of;

/// The records that show which texts are JSON.
const LOOKED_AT: u64 = 24;
const MOST_MEMBERS: usize = 500;

pub fn list(source: &Source) -> Answer {
    let fields = source.dataset().schema().fields();
    let is_text =
        |field: &&Field| field.shape().is_empty() && searched_as(field).is_some_and(|it| it != "number");
    let names: Vec<&str> = fields.iter().filter(is_text).map(Field::name).collect();
    let with_objects = |_, record: Result<LoadedRecord, Error>| {
        let cells = record.iter().flat_map(LoadedRecord::cells);
        let objects = cells.filter(|cell| json_of(&cell.value).is_some_and(|json| json.starts_with('{')));
        objects.map(|cell| cell.field.source().to_owned()).collect::<Vec<_>>()
    };
    let first: Vec<u64> = (0..LOOKED_AT).take_while(|_| !names.is_empty()).collect();
    let declared = fields.iter().filter(|it| it.shape().is_empty() && searched_as(it) == Some("document"));
    let mut documents: BTreeSet<String> = declared.map(|field| field.source().to_owned()).collect();
    documents.extend(source.each(&names, &first, with_objects)?.concat());
    // Text that only looked like documents has none.
    let schemas: Vec<_> = documents.iter().filter_map(|name| source.under(name).ok()).collect();
    let is_new = |member: &&Field| source.dataset().schema().field(member.name()).is_none();
    let members = schemas.iter().flat_map(|it| it.fields().iter().filter(is_new).take(MOST_MEMBERS));
    Ok(members.map(describe).collect::<Json>().into())
}
