//! Payloads of a type that has every kind of field.

use std::sync::LazyLock;

use super::datasets::{check_with, options};
use super::tfrecord::frame;
use super::{pieces, scratch, with_mode};
use crate::record::FormatOptions;

const PROTO: &str = r#"
    syntax = "proto2";
    enum Kind { A = 1; B = 3; }
    message Inner { optional sint32 n = 1 [default = 7]; repeated string words = 2; optional Outer again = 3; }
    message Point { optional double x = 1; optional float y = 2; oneof state { bool is_on = 3; Kind kind = 4; } }
    message Outer {
        optional Inner one = 1;
        repeated Inner many = 2;
        map<string, Inner> named = 3;
        map<int32, Kind> kinds = 4;
        oneof choice { Inner inner = 5; bytes data = 6; Kind kind = 7; }
        repeated int64 ids = 8;
        repeated float weights = 9;
        repeated bool flags = 10;
        repeated group Part = 11 { optional double x = 1; }
        repeated Point points = 12;
        optional string name = 200 [default = "none"];
    }
"#;

/// Each piece is a payload.
pub fn message(input: &[u8]) {
    // Compiled once, since that takes longer than a run.
    static COMPILED: LazyLock<FormatOptions> = LazyLock::new(|| {
        let path = scratch("fuzzed.proto");
        std::fs::write(&path, PROTO).unwrap();
        let given = [("message".into(), "Outer".into()), ("proto".into(), path.to_str().unwrap().into())];
        crate::payload::Payload::new(&given.into()).unwrap().portable_options().unwrap()
    });
    let (mode, payloads) = with_mode(input);
    let options = COMPILED.iter().fold(options("tfrecord"), |all, (key, value)| all.option(key, value));
    check_with(options, &pieces(payloads).flat_map(frame).collect::<Vec<u8>>(), mode);
}
