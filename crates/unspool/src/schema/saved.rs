//! A survey as JSON, for indexes and for other processes.

use serde_json::{Value as Json, json};

use super::content::{Content, Guess, Tally};
use super::json::{declaration, declaration_json};
use super::{DType, Declaration, Encoding, Observed, Place, Stream, Survey, Typed};

impl Survey {
    pub fn to_json(&self) -> Json {
        let field = |((name, place), observed): (&(String, Place), &Observed)| {
            json!([name, *place == Place::Steps, observed.to_json()])
        };
        json!({
            "records": [self.records, self.structured, self.opaque, self.doubtful],
            "folds_case": self.folds_case,
            "whole": self.whole.to_json(),
            "fields": self.fields.iter().map(field).collect::<Json>(),
        })
    }

    pub fn of_json(json: &Json) -> Option<Self> {
        let field = |field: &Json| {
            let place = if field[1].as_bool()? { Place::Steps } else { Place::Value };
            Some(((field[0].as_str()?.to_owned(), place), Observed::of_json(&field[2])?))
        };
        let [records, structured, opaque, doubtful] = plain(&json["records"])?;
        Some(Self {
            records,
            structured,
            opaque,
            doubtful,
            folds_case: json["folds_case"].as_bool()?,
            whole: Observed::of_json(&json["whole"])?,
            fields: json["fields"].as_array()?.iter().map(field).collect::<Option<_>>()?,
        })
    }
}

impl Observed {
    fn to_json(&self) -> Json {
        let Content { values, tallies, named } = &self.content;
        let tally = |it: &Tally| json!([it.guess.to_json(), it.count, it.agree]);
        json!({
            "present": self.present,
            "dtypes": [self.first_dtype.map(DType::name), self.empty_dtype.map(DType::name)],
            "numbers": [self.has_integers, self.has_floats],
            "counts": self.counts,
            "stream": self.stream.map(|it| json!([it.dtype.name(), it.sparse, it.dim])),
            "typed": self.typed.as_deref().map(Typed::to_json),
            "values": values,
            "tallies": tallies.iter().map(tally).collect::<Json>(),
            "named": named.as_ref().map(Guess::to_json),
        })
    }

    fn of_json(json: &Json) -> Option<Self> {
        let tally = |it: &Json| {
            Some(Tally { guess: Guess::of_json(&it[0])?, count: it[1].as_u64()?, agree: it[2].as_bool()? })
        };
        let stream =
            |it: &Json| Some(Stream { dtype: dtype(&it[0])?, sparse: plain(&it[1])?, dim: plain(&it[2])? });
        let [has_integers, has_floats] = plain(&json["numbers"])?;
        Some(Self {
            present: json["present"].as_u64()?,
            first_dtype: nullable(&json["dtypes"][0], dtype)?,
            empty_dtype: nullable(&json["dtypes"][1], dtype)?,
            has_integers,
            has_floats,
            counts: plain(&json["counts"])?,
            stream: nullable(&json["stream"], stream)?,
            typed: nullable(&json["typed"], Typed::of_json)?.map(Box::new),
            content: Content {
                values: json["values"].as_u64()?,
                tallies: json["tallies"].as_array()?.iter().map(tally).collect::<Option<_>>()?,
                named: nullable(&json["named"], Guess::of_json)?,
            },
        })
    }
}

impl Guess {
    fn to_json(&self) -> Json {
        let encoding = Some(self.encoding).filter(|it| *it != Encoding::Text);
        let value =
            Declaration { encoding, ..Declaration::tensor().dtype(self.dtype).shape(self.dims.clone()) };
        json!({"value": declaration_json(&value), "siblings": self.siblings, "photo": self.is_photo})
    }

    fn of_json(json: &Json) -> Option<Self> {
        let value = declaration(&json["value"]).ok()?;
        Some(Self {
            encoding: value.encoding.unwrap_or(Encoding::Text),
            dtype: value.dtype?,
            dims: value.dims?,
            siblings: plain(&json["siblings"])?,
            is_photo: json["photo"].as_bool()?,
        })
    }
}

impl Typed {
    fn to_json(&self) -> Json {
        let mut note = self.to_note(&[]);
        note["decoded"] = self.meaning.as_ref().map(declaration_json).into();
        json!([self.name, note, self.clock.as_ref().map(ToString::to_string)])
    }

    fn of_json(json: &Json) -> Option<Self> {
        let clock = nullable(&json[2], |name| name.as_str()?.parse().ok())?;
        Some(Self { clock, ..Self::of_note(json[0].as_str()?, &json[1])? })
    }
}

fn plain<T: serde::de::DeserializeOwned>(json: &Json) -> Option<T> {
    T::deserialize(json).ok()
}

fn dtype(json: &Json) -> Option<DType> {
    json.as_str()?.parse().ok()
}

fn nullable<T>(json: &Json, read: impl FnOnce(&Json) -> Option<T>) -> Option<Option<T>> {
    if json.is_null() { Some(None) } else { read(json).map(Some) }
}
