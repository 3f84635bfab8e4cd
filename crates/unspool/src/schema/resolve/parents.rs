//! Sources that name a struct or a map, whose value is a document of its members.

use std::sync::Arc;

use super::Resolver;
use crate::error::{Error, Result};
use crate::schema::arrow_types::{self, WHOLE};
use crate::schema::{
    Alternative, DType, Declaration, Encoding, Field, FieldPlace, FieldSurvey, Origin, StoredField,
};

impl Resolver<'_> {
    /// The name of the column that has this parent.
    pub(super) fn locate_parent(&self, source: &str) -> Option<&str> {
        let (root, part, _) = arrow_types::locate(self.survey.arrow.as_ref()?.fields(), source)?;
        arrow_types::members(part).map(|_| root.name().as_str())
    }

    pub fn parent(&self, name: &str, source: &str, declaration: &Declaration, root: &str) -> Result<Field> {
        let encoding = if self.survey.json.is_some() { Encoding::Json } else { Encoding::MessagePack };
        if declaration.encoding.is_some_and(|it| it != encoding)
            || declaration.dtype.is_some_and(|it| it != DType::Bytes)
        {
            let remedy = format!("Select it by name alone, or declare its members, \"{source}/*\"");
            return Err(Error::schema("it is a struct, whose values are dicts").remedy(remedy));
        }
        let decoded_as = Some(Declaration::encoded(encoding));
        let mut observed = FieldSurvey::default();
        observed.see(Some(DType::Bytes), 1);
        observed.present = self.survey.records;
        observed.stored_field =
            Some(Box::new(StoredField { decoded_as, ..StoredField::new(source, DType::Bytes, 0, &[]) }));
        // It has no stored bytes of its own to be left as.
        let resolver = Resolver { decode: true, ..*self };
        let field = resolver.observed_field(name, declaration, (source, FieldPlace::Value), &observed)?;
        let alternatives = vec![Alternative { stored: format!("{WHOLE}{root}"), member: None }];
        Ok(Field { origin: Some(Arc::new(Origin { alternatives, observed })), ..field })
    }
}

impl Field {
    pub(crate) fn is_parent(&self) -> bool {
        self.origin
            .as_ref()
            .is_some_and(|it| matches!(&it.alternatives[..], [one] if one.stored.starts_with(WHOLE)))
    }
}
