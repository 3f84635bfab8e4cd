//! Raw pixels, known by a length that sibling fields multiply to.

use crate::schema::{ContentGuess, DType, Dim, Encoding, Raw};

/// Less than this is too easily a name or a number.
pub(super) const LEAST_SIZE: usize = 8;
const LONGEST_TEXT: usize = 256;

pub(super) fn is_dimension(name: &str) -> bool {
    ["height", "width", "channels", "depth"].iter().any(|end| name.ends_with(end))
}

/// `dimensions` are the integers of the same record whose names pass [`is_dimension`].
pub(super) fn guess(name: &str, bytes: &[u8], dimensions: &[(&str, u64)]) -> Option<ContentGuess> {
    if bytes.len() < LEAST_SIZE
        || (bytes.len() < LONGEST_TEXT && bytes.iter().all(|byte| (b' '..=b'~').contains(byte)))
    {
        return None;
    }
    let under_prefix = |&(height_name, height): &(&str, u64)| {
        let prefix = height_name
            .strip_suffix("height")
            .filter(|prefix| name.starts_with(prefix.trim_end_matches(['_', '/'])))?;
        let sibling = |end: &str| dimensions.iter().find(|(name, _)| name.strip_prefix(prefix) == Some(end));
        let ((width_name, width), (channels_name, channels)) =
            (sibling("width")?, sibling("channels").or(sibling("depth"))?);
        (height.checked_mul(*width)?.checked_mul(*channels)? == bytes.len() as u64).then(|| ContentGuess {
            encoding: Encoding::Raw(Raw::PLAIN),
            dtype: DType::UInt8,
            dims: vec![Dim::Any, Dim::Any, Dim::Fixed(*channels as usize)],
            siblings: [height_name, width_name, channels_name].map(str::to_owned).to_vec(),
            is_photo: false,
            exceeds_rgb: false,
        })
    };
    // The longest prefix is the closest kin, whatever the order of the keys.
    dimensions
        .iter()
        .filter_map(under_prefix)
        .max_by_key(|guess| (guess.siblings[0].len(), guess.siblings.clone()))
}
