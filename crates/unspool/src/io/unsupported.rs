//! Formats that we know and do not read, so that their files are called by name and not taken for damage.

use std::path::Path;

use super::Medium;
use crate::error::Error;

/// What a file is, and the way in.
type Unsupported = (&'static str, &'static str);

const CSV: Unsupported = (
    "CSV",
    "Convert it: unspool.write(\"out/%05d.parquet\", pyarrow.csv.open_csv(path)). \
     If it labels images or audio, put it beside them as metadata.csv and open their folder",
);
const LANCE: Unsupported = (
    "part of a Lance dataset",
    "Convert it: unspool.write(\"out/%05d.parquet\", lance.dataset(folder).scanner().to_reader())",
);
const LITDATA: Unsupported = (
    "a chunk of a LitData dataset",
    "Convert it, with its items as dicts: unspool.write(\"out/%05d.parquet\", litdata.StreamingDataset(folder))",
);
const HDF5: Unsupported = (
    "HDF5",
    "Convert it: read its rows with h5py, and give them as dicts to unspool.write(\"out/%05d.parquet\", rows)",
);
const OTHER_JSON: Unsupported =
    ("JSON whose records are no objects", "Save one object on each line, as in {\"text\": \"...\"}");
const VIDEO: Unsupported = ("video", VIDEO_REMEDY);
pub(crate) const VIDEO_REMEDY: &str = "Decode its frames, with PyAV or for LeRobot's with LeRobotDataset, \
     and give them as dicts to unspool.write(\"out/%05d.parquet\", rows)";

/// The refusal of a file that is no dataset's, if its name or its first bytes tell what it is.
pub(crate) fn unsupported(path: &Path, head: &[u8]) -> Option<Error> {
    let name = path.file_name()?.to_string_lossy().to_lowercase();
    if let Some(medium) = Medium::of(&name) {
        let error = Error::format(format!("this is an {} file, not a dataset", medium.name()));
        return Some(error.remedy(
            "Open its folder or a glob instead of naming files. If that has other data too, choose with \
             format= (--format), such as \"files\" or \"jsonl\"",
        ));
    }
    let extension =
        name.trim_end_matches(".gz").trim_end_matches(".zst").rsplit_once('.').unwrap_or_default().1;
    let (what, remedy) = match extension {
        _ if head.starts_with(b"\x89HDF\r\n\x1a\n") => HDF5,
        _ if head.get(4..8) == Some(b"ftyp") => VIDEO,
        _ if name == "_latest.manifest" => LANCE,
        "csv" | "tsv" => CSV,
        "lance" => LANCE,
        "h5" | "hdf5" => HDF5,
        "mp4" | "mkv" | "webm" | "avi" | "mov" => VIDEO,
        "bin" if is_litdata_chunk(&name) => LITDATA,
        "json" | "jsonl" | "ndjson" if starts_other_json(head) => OTHER_JSON,
        _ => return None,
    };
    Some(Error::format(format!("this is {what}, which unspool does not read")).remedy(remedy))
}

/// With a string, or with a list of strings, lists or numbers.
fn starts_other_json(head: &[u8]) -> bool {
    match head.trim_ascii_start() {
        [b'[', rest @ ..] => matches!(rest.trim_ascii_start(), [b'"' | b'[' | b'-' | b'0'..=b'9', ..]),
        rest => rest.starts_with(b"\""),
    }
}

/// As in `chunk-0-12.bin` and `chunk-0-12.zstd.bin`.
fn is_litdata_chunk(name: &str) -> bool {
    let numbers = name.strip_prefix("chunk-").and_then(|rest| rest.split('.').next()?.split_once('-'));
    numbers.is_some_and(|(rank, nth)| rank.parse::<u64>().is_ok() && nth.parse::<u64>().is_ok())
}
