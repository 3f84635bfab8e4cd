//! What a row group's statistics surely say of its values.

use arrow_schema::DataType;
use parquet::basic::{ColumnOrder, SortOrder};
use parquet::file::statistics::{Statistics, ValueStatistics};

use super::footer::Footer;
use crate::record::{Extremes, ValueRange};
use crate::schema::DType;

/// Only for a column at the top whose values are read as they are stored.
pub(super) fn extremes<'a>(footer: &'a Footer, group: usize, field: &str) -> Option<Extremes<'a>> {
    let &(index, _) = footer.fields.places.get(field)?;
    let root = &footer.fields.roots[index];
    let ([chunk], [stored]) = (footer.chunks(group, index), &root.fields[..]) else { return None };
    let is_flat = !root.arrow.data_type().is_nested() && chunk.column_descr().max_rep_level() == 0;
    let statistics = chunk.statistics().filter(|_| is_flat && footer.layout(index).is_some())?;
    // Some writers count no nulls where they keep no statistics.
    let nulls =
        statistics.null_count_opt().filter(|&nulls| nulls > 0 || statistics.min_bytes_opt().is_some());
    let (dtype, has_missing) = (stored.dtype, nulls != Some(0) && chunk.column_descr().max_def_level() > 0);
    if has_missing && nulls == Some(footer.groups()[group].num_rows() as u64) {
        return Some(Extremes { dtype, has_missing, values: ValueRange::None });
    }
    // Before files named their order, writers compared everything as signed.
    let order = footer.metadata.metadata().file_metadata().column_order(footer.leaves[index].start);
    let is_ordered = |needed| match order {
        ColumnOrder::TYPE_DEFINED_ORDER(order) if !statistics.is_min_max_deprecated() => order == needed,
        ColumnOrder::TYPE_DEFINED_ORDER(_) | ColumnOrder::UNDEFINED => {
            needed == SortOrder::SIGNED && chunk.column_descr().sort_order() == needed
        }
        _ => false,
    };
    let is_unsigned = matches!(dtype, DType::UInt8 | DType::UInt16 | DType::UInt32 | DType::UInt64);
    let needed = if is_unsigned || dtype.is_string() { SortOrder::UNSIGNED } else { SortOrder::SIGNED };
    let values = match statistics {
        _ if !is_ordered(needed) || matches!(root.arrow.data_type(), DataType::Dictionary(..)) => {
            return None;
        }
        Statistics::Int32(it) if is_unsigned => ends(it, |&it| (it as u32).into()).map(ValueRange::Integers),
        Statistics::Int64(it) if is_unsigned => ends(it, |&it| (it as u64).into()).map(ValueRange::Integers),
        Statistics::Int32(it) => ends(it, |&it| it.into()).map(ValueRange::Integers),
        Statistics::Int64(it) => ends(it, |&it| it.into()).map(ValueRange::Integers),
        Statistics::Float(it) => ends(it, |&it| it.into()).map(ValueRange::Floats),
        Statistics::Double(it) => ends(it, |&it| it).map(ValueRange::Floats),
        // A writer that cuts a long string rounds the greatest up.
        Statistics::ByteArray(it) => ends(it, |it| it.data()).map(ValueRange::Strings),
        _ => None,
    }?;
    Some(Extremes { dtype, has_missing, values })
}

/// `None` also if either is NaN, or they are the wrong way round.
fn ends<'a, T, U: PartialOrd>(
    statistics: &'a ValueStatistics<T>,
    read: impl Fn(&'a T) -> U,
) -> Option<[U; 2]> {
    Some([statistics.min_opt()?, statistics.max_opt()?].map(read)).filter(|[least, most]| least <= most)
}
