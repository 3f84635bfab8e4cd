//! Schemas from surveys that are made by hand, so that no format takes part.

use fastrand::Rng;

use super::*;
use crate::error::ErrorKind;
use DType::{Bytes, Float32, Float64, Int32, Int64, UInt8};
use Dim::{Any, Fixed};

/// One stored list: its name and place, its dtype, and its number of values.
type List = (&'static str, FieldPlace, DType, usize);

fn value(name: &'static str, dtype: DType, count: usize) -> List {
    (name, FieldPlace::Value, dtype, count)
}

fn step(name: &'static str, dtype: DType, count: usize) -> List {
    (name, FieldPlace::Steps, dtype, count)
}

fn survey(records: &[impl AsRef<[List]>]) -> Survey {
    let count = records.len() as u64;
    let mut survey = Survey { records: count, structured: count, ..Survey::default() };
    for &(name, place, dtype, count) in records.iter().flat_map(AsRef::as_ref) {
        let observed = survey.fields.entry((name.to_owned(), place)).or_default();
        observed.present += 1;
        observed.see(Some(dtype), count);
    }
    survey
}

fn resolver(survey: &Survey) -> Resolver<'_> {
    static NOTHING: MetadataFields = MetadataFields::new();
    static USUAL: Conventions = Conventions { tfds_boxes: BTreeMap::new() };
    static UNREAD: DocumentSurveys = DocumentSurveys::none();
    Resolver {
        survey,
        documents: &UNREAD,
        described: &NOTHING,
        conventions: &USUAL,
        complete: true,
        widen: false,
        decode: true,
    }
}

fn tensor(dtype: DType, shape: impl IntoIterator<Item = Dim>) -> Declaration {
    Declaration::tensor().dtype(dtype).shape(shape)
}

/// The name, the dtype, the steps and the shape of a step.
type Outline = (String, DType, usize, Vec<Dim>);

fn outline(name: &str, dtype: DType, steps: usize, dims: &[Dim]) -> Outline {
    (name.to_owned(), dtype, steps, dims.to_vec())
}

fn outlines(resolver: &Resolver<'_>, fields: Option<&Fields>) -> Vec<Outline> {
    let (schema, _) = resolver.schema(fields).unwrap();
    schema.fields.iter().map(|it| outline(&it.name, it.dtype, it.steps, &it.dims)).collect()
}

fn random_records(rng: &mut Rng) -> Vec<Vec<List>> {
    let kinds = ["a", "b", "c", "d"].map(|name| {
        let (place, dtype) =
            (rng.choice([FieldPlace::Value, FieldPlace::Steps]), rng.choice([Int64, Float32, Bytes]));
        let fewest = rng.usize(..3);
        (name, place.unwrap(), dtype.unwrap(), fewest..=fewest + rng.usize(..2))
    });
    let record = |_| {
        let list =
            |(name, place, dtype, counts)| (rng.u8(..4) > 0).then(|| (name, place, dtype, rng.usize(counts)));
        kinds.clone().into_iter().filter_map(list).collect()
    };
    (0..6).map(record).collect()
}

#[test]
fn inference_gives_the_narrowest_shape_that_holds_every_list() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..300 {
        let records = random_records(&mut rng);
        let expected = ["a", "b", "c", "d"].into_iter().filter_map(|name| {
            let lists: Vec<List> = records.iter().flatten().copied().filter(|it| it.0 == name).collect();
            let &(_, place, dtype, count) = lists.first()?;
            let dims = match count {
                _ if count == 0 || lists.iter().any(|it| it.3 != count) => vec![Any],
                1 => vec![],
                _ => vec![Fixed(count)],
            };
            Some(outline(name, dtype, usize::from(place == FieldPlace::Steps), &dims))
        });
        assert_eq!(outlines(&resolver(&survey(&records)), None), expected.collect::<Vec<_>>(), "{records:?}");
    }
}

#[test]
fn surveys_of_parts_resolve_as_that_of_the_whole() {
    let mut rng = Rng::with_seed(2);
    for _ in 0..300 {
        let records = [random_records(&mut rng), random_records(&mut rng)].concat();
        let (whole, mut merged, widen) = (survey(&records), Survey::default(), rng.bool());
        records.chunks(rng.usize(1..8)).for_each(|part| merged.merge(survey(part)));
        let [found, expected] =
            [&merged, &whole].map(|it| outlines(&Resolver { widen, ..resolver(it) }, None));
        assert_eq!(found, expected, "{records:?}");
    }
}

#[test]
fn an_inferred_schema_is_the_same_when_it_is_declared_with_or_without_records() {
    let mut rng = Rng::with_seed(3);
    for _ in 0..300 {
        let seen = survey(&random_records(&mut rng));
        let inferred = outlines(&resolver(&seen), None);
        let fields = inferred.iter().rev().fold(Fields::new(), |fields, (name, dtype, steps, dims)| {
            fields.declare(name, Declaration { steps: *steps, ..tensor(*dtype, dims.clone()) })
        });
        assert!(resolver(&seen).settles(&fields));
        for survey in [&seen, &Survey::default()] {
            assert!(outlines(&resolver(survey), Some(&fields)).iter().eq(inferred.iter().rev()));
        }
    }
}

#[test]
fn a_declaration_outranks_metadata_which_outranks_the_survey() {
    let seen = survey(&[[value("x", Int64, 4)]]);
    let described = MetadataFields::from([("x".to_owned(), tensor(Int32, [Fixed(2), Fixed(2)]).source("x"))]);
    let informed = Resolver { described: &described, ..resolver(&seen) };
    let declared = |declaration| outlines(&informed, Some(&Fields::new().declare("x", declaration)));
    assert_eq!(outlines(&resolver(&seen), None), [outline("x", Int64, 0, &[Fixed(4)])]);
    assert_eq!(outlines(&informed, None), [outline("x", Int32, 0, &[Fixed(2), Fixed(2)])]);
    assert_eq!(declared(Declaration::tensor().dtype(UInt8)), [outline("x", UInt8, 0, &[Fixed(2), Fixed(2)])]);
    assert_eq!(declared(Declaration::tensor().shape([Any])), [outline("x", Int32, 0, &[Any])]);
}

#[test]
fn metadata_that_the_records_contradict_is_ignored() {
    let seen = survey(&[[value("x", Bytes, 1)]]);
    let described = MetadataFields::from([("x".to_owned(), tensor(Int32, [Fixed(2)]).source("x"))]);
    let informed = Resolver { described: &described, ..resolver(&seen) };
    assert_eq!(outlines(&informed, None), [outline("x", Bytes, 0, &[])]);
}

#[test]
fn integers_and_floats_are_widened_only_on_request() {
    let seen = survey(&[[value("x", Int64, 1)], [value("x", Float32, 1)]]);
    for (widen, dtype) in [(false, Int64), (true, Float64)] {
        assert_eq!(outlines(&Resolver { widen, ..resolver(&seen) }, None), [outline("x", dtype, 0, &[])]);
    }
}

#[test]
fn a_feature_list_is_told_from_a_value_of_the_same_name() {
    let seen = survey(&[[value("x", Int64, 1), step("x", Float32, 3)]]);
    let both = [outline("feature_lists/x", Float32, 1, &[Fixed(3)]), outline("x", Int64, 0, &[])];
    assert_eq!(outlines(&resolver(&seen), None), both);
    let steps = Fields::new().declare("x", Declaration::tensor().steps());
    assert_eq!(outlines(&resolver(&seen), Some(&steps)), [outline("x", Float32, 1, &[Fixed(3)])]);
}

#[test]
fn the_shape_of_a_feature_list_must_leave_room_for_its_steps() {
    let seen = survey(&[[step("x", Float32, 3)]]);
    let field = resolver(&seen).field("x", &tensor(Float32, [Any, Fixed(3)])).unwrap();
    assert_eq!((field.steps, field.dims), (1, vec![Fixed(3)]));
    let error = resolver(&seen).field("x", &tensor(Float32, [Fixed(3)])).unwrap_err();
    assert!(error.to_string().contains("steps(...)"), "{error}");
}

#[test]
fn the_fields_of_objects_vary_whatever_the_sample_shows() {
    let seen = survey(&[[value("image/object/area", Float32, 1), value("image/object/count", Int64, 1)]]);
    let expected =
        [outline("image/object/area", Float32, 0, &[Any]), outline("image/object/count", Int64, 0, &[])];
    assert_eq!(outlines(&resolver(&seen), None), expected);
}

#[test]
fn records_without_fields_are_bytes() {
    let seen = Survey { records: 3, opaque: 3, ..Survey::default() };
    assert_eq!(outlines(&resolver(&seen), None), [outline(RECORD_FIELD, Bytes, 0, &[])]);
}

#[test]
fn an_unknown_name_is_an_error_with_the_nearest() {
    let seen = survey(&[[value("label", Int64, 1)]]);
    let sized = tensor(Int64, [Dim::from("lable")]).source("label");
    for (complete, declaration) in [(true, Declaration::tensor().source("lable")), (false, sized)] {
        let fields = Fields::new().declare("y", declaration);
        let error = Resolver { complete, ..resolver(&seen) }.schema(Some(&fields)).unwrap_err();
        assert_eq!((error.kind(), error.field()), (ErrorKind::Schema, Some("y")));
        assert!(error.to_string().contains("Did you mean \"label\"?"), "{error}");
        assert_eq!(error.to_string().contains("--infer all"), !complete);
    }
}

#[test]
fn a_name_cannot_be_asked_for_twice() {
    let (seen, twice) = (survey(&[[value("x", Int64, 1)]]), Fields::new().select("x").select("x"));
    assert_eq!(resolver(&seen).schema(Some(&twice)).unwrap_err().kind(), ErrorKind::Argument);
}

#[test]
fn a_field_that_may_be_absent_gets_a_warning_unless_that_is_plainly_meant() {
    let seen = survey(&[[value("label", Int64, 1)]]);
    for (name, declaration, expected) in [
        ("lable", tensor(Int64, []).default(()), Some("Did you mean")),
        ("weights", tensor(Int64, [Any]), Some("so it is empty")),
        ("weights", tensor(Int64, []).default(1), Some("its default stands in")),
        ("weights", tensor(Int64, []).default(()), None),
    ] {
        let (_, warnings) = resolver(&seen).schema(Some(&Fields::new().declare(name, declaration))).unwrap();
        assert_eq!(warnings.len(), usize::from(expected.is_some()));
        assert!(expected.is_none_or(|text| warnings[0].contains(text)), "{warnings:?}");
    }
}

#[test]
fn a_schema_is_settled_only_once_nothing_is_left_to_infer() {
    let seen = survey(&[[value("n", Int64, 1), value("data", Bytes, 1)]]);
    for (name, declaration, expected) in [
        ("n", tensor(Int32, []), true),
        ("n", Declaration::tensor().dtype(Int32), false),
        ("n", Declaration::tensor().shape([]), false),
        ("unseen", tensor(Int32, []), false),
        // Numbers in bytes need an encoding, which later records may show.
        ("data", tensor(UInt8, [Any]), false),
        ("data", Declaration::raw(UInt8, ["n".into()]), true),
        ("data", Declaration::raw(UInt8, ["unseen".into()]), false),
        (FILE_FIELD, Declaration::tensor(), true),
    ] {
        let fields = Fields::new().declare(name, declaration);
        assert_eq!(resolver(&seen).settles(&fields), expected, "{name}: {:?}", fields.0);
    }
}
