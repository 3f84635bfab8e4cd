//! Members of documents, against the libraries that check whole ones.

use super::{limits, pieces, with_mode};
use crate::codec::{WantedMember, check_json, is_msgpack, member_columns, survey_members};
use crate::column::Column;
use crate::error::ErrorKind;
use crate::schema::{DocumentSurvey, Encoding, Member};

/// The first byte chooses JSON or MessagePack, and the pieces are documents.
pub fn documents(input: &[u8]) {
    let ((mode, input), limits) = (with_mode(input), limits());
    let encoding = if mode & 1 == 0 { Encoding::Json } else { Encoding::MessagePack };
    let (documents, mut survey) = (Column::of_strings(false, pieces(input)), DocumentSurvey::default());
    survey_members(&documents, encoding, &limits, &mut survey);
    let is_sound =
        |it| if encoding == Encoding::Json { check_json(it, &limits).is_ok() } else { is_msgpack(it) };
    let sound = documents.each_string().take_while(|it| is_sound(it)).count();
    for (path, seen) in survey.members.iter().take(16) {
        let layout = *seen.observed(encoding).stored_field.unwrap();
        let whole_within = layout.decoded_as.as_ref().map(|it| it.steps);
        let member =
            Member { encoding, path: path.clone(), whole_within, may_be_empty: false, is_sampled: false };
        let want = WantedMember { member, layout, guessed_dtype: true, guessed_shape: true };
        let read = member_columns(&documents, &[want], &limits).remove(0);
        match read.error {
            None => assert_eq!(read.good.len(), documents.len()),
            Some(error) if error.kind() == ErrorKind::Corrupt && !error.cause().contains("escape") => {
                assert!(read.good.len() >= sound, "{error}");
            }
            Some(_) => {}
        }
    }
}
