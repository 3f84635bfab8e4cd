//! Our JPEG decoder against the library's.

/// The input is a file. Its last bytes choose the parts that are decoded too.
pub fn jpeg(input: &[u8]) {
    let mut choices = input.iter().rev().cycle();
    let mut choose = |end: usize| choices.next().map_or(0, |&byte| usize::from(byte) % end);
    crate::codec::compare_jpeg(input, 1 << 14, &mut choose);
}
