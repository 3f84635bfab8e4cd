//! Snappy's raw format.

/// `None` unless it fills `out` exactly.
pub(super) fn decompress(input: &[u8], out: &mut [u8]) -> Option<()> {
    (snap::raw::Decoder::new().decompress(input, out).ok()? == out.len()).then_some(())
}
