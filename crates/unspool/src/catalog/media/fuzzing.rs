//! The body of the target `metadata`, whose input is a `metadata.csv`.

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;

use super::{csv, paths};

/// Panics on a finding.
pub fn metadata(input: &[u8]) {
    let Ok(texts) = csv::parse(input) else { return };
    let Ok(typed) = csv::typed(vec![texts.clone()]) else { return };
    for ((_, cells), column) in texts.iter().zip(typed[0].columns()) {
        for (cell, number) in cells.iter().zip(column.as_primitive_opt::<Int64Type>().into_iter().flatten()) {
            let written = cell.map(str::trim).filter(|it| !it.is_empty()).map(|it| it.replace("-0", "0"));
            assert_eq!(written, number.map(|it| it.to_string()));
        }
        for path in cells.iter().flatten().filter_map(|cell| paths::within("a/", cell).ok()) {
            assert!(path.split('/').all(|part| !matches!(part, "" | "." | "..")), "{path}");
        }
    }
}
