//! Chat messages, in a document or as a list of roles beside a list of texts.

use serde_json::{Value as Json, json};
use unspool::{Schema, Value};

use crate::cell::Cell;
use crate::source::LoadedRecord;
use crate::text::{json_of, shortened};

const ROLES: [&str; 3] = ["role", "from", "speaker"];
const CONTENTS: [&str; 4] = ["content", "content/text", "value", "text"];

/// If this field has the texts of messages: what the names of their members start with.
pub fn prefix<'a>(schema: &Schema, name: &'a str) -> Option<&'a str> {
    let has_roles = |prefix: &&str| {
        let mut roles = ROLES.iter().filter_map(|role| schema.field(&format!("{prefix}{role}")));
        prefix.ends_with('/') && roles.any(|field| field.shape().len() == 1)
    };
    CONTENTS.iter().filter_map(|content| name.strip_suffix(content)).find(has_roles)
}

/// The first `most` messages with `room` characters of each, if the value is a conversation.
pub fn conversation(record: &LoadedRecord, cell: &Cell<'_>, most: usize, room: usize) -> Option<Json> {
    let messages = of_lists(record, cell)
        .or_else(|| of_document(&cell.value))
        .filter(|it| !it.is_empty() && it.iter().all(is_exact))?;
    let shown = messages.iter().take(most).map(|message| {
        json!([role(message).map(|it| shortened(it, 80)), shortened(&content(message), room)])
    });
    Some(json!({"kind": "chat", "count": messages.len(), "messages": shown.collect::<Json>()}))
}

fn role(message: &Json) -> Option<&str> {
    ROLES.iter().find_map(|key| message[key].as_str())
}

/// Its text, and then what else it has, such as the call of a tool.
fn content(message: &Json) -> String {
    let part =
        |part: &Json| part.as_str().or(part["text"].as_str()).map_or_else(|| part.to_string(), str::to_owned);
    let has_any = |value: &&Json| !value.is_null() && **value != "" && **value != json!([]);
    let key = CONTENTS.into_iter().find(|&key| has_any(&&message[key]));
    let mut lines: Vec<String> = match key.map(|key| &message[key]) {
        Some(Json::Array(parts)) => parts.iter().filter(|it| !it.is_null()).map(part).collect(),
        whole => whole.map(part).into_iter().collect(),
    };
    let is_shown =
        |name: &str| ROLES.contains(&name) || Some(name) == key || (key.is_some() && name == "content/type");
    let others = message.as_object().into_iter().flatten().filter(|it| !is_shown(it.0) && has_any(&it.1));
    lines.extend(others.map(|(key, value)| format!("{key}: {value}")));
    lines.join("\n")
}

/// Whether parsing has kept its numbers. An integer of more than 64 bits becomes a float.
fn is_exact(json: &Json) -> bool {
    match json {
        Json::Array(items) => items.iter().all(is_exact),
        Json::Object(members) => members.values().all(is_exact),
        _ => !json.is_f64() || json.as_f64().is_some_and(|it| it.abs() < i64::MAX as f64),
    }
}

fn of_lists(record: &LoadedRecord, cell: &Cell<'_>) -> Option<Vec<Json>> {
    let prefix = prefix(cell.dataset.schema(), cell.field.name())?;
    let list = |value: Value<'_>| {
        let mut text = Vec::new();
        value.write_json(&mut text).ok()?;
        serde_json::from_slice::<Vec<Json>>(&text).ok()
    };
    let mut messages = vec![json!({}); list(cell.value.clone())?.len()];
    for member in record.cells().filter(|it| !it.is_stored_image()) {
        if let Some(key) = member.field.name().strip_prefix(prefix)
            && let Some(items) = list(member.value).filter(|items| items.len() == messages.len())
        {
            messages.iter_mut().zip(items).for_each(|(message, item)| message[key] = item);
        }
    }
    messages.iter().all(|message| role(message).is_some()).then_some(messages)
}

/// A list of messages, or an object that has one.
fn of_document(value: &Value<'_>) -> Option<Vec<Json>> {
    let document: Json = serde_json::from_str(&json_of(value)?).ok()?;
    let members = document.as_object().into_iter().flat_map(|it| it.values());
    let is_chat = |list: &&Vec<Json>| {
        list.iter().all(|it| role(it).is_some())
            && list.iter().any(|it| CONTENTS.iter().any(|key| it[key].is_string() || it[key].is_array()))
    };
    [&document].into_iter().chain(members).filter_map(Json::as_array).find(is_chat).cloned()
}
