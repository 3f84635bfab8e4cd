//! What the name of a field suggests that it holds.

const AUDIO_FILES: [&str; 8] = ["wav", "flac", "mp3", "ogg", "oga", "opus", "m4a", "aac"];
const IMAGE_FILES: [&str; 8] = ["jpg", "jpeg", "png", "webp", "gif", "bmp", "tif", "tiff"];

/// In lower case, and without what only says how the value is stored.
pub fn last_part(name: &str) -> String {
    let is_telling = |part: &&str| !["npy", "bytes", "array"].contains(part);
    name.to_lowercase().rsplit(['.', '/']).find(is_telling).unwrap_or_default().to_owned()
}

fn has_word_starting(name: &str, starts: &[&str]) -> bool {
    let name = name.to_lowercase();
    name.split(|c: char| !c.is_alphabetic()).any(|word| starts.iter().any(|start| word.starts_with(start)))
}

pub fn audio_file(name: &str) -> bool {
    AUDIO_FILES.contains(&&*last_part(name))
}

pub fn image_file(name: &str) -> bool {
    IMAGE_FILES.contains(&&*last_part(name))
}

/// Whether two members are the same thing in other formats, of which a sample has one.
pub fn alternatives(one: &str, other: &str) -> bool {
    let stem = |name: &str| name.rsplit_once('.').map(|it| it.0.to_owned());
    [audio_file, image_file].iter().any(|is_kind| is_kind(one) && is_kind(other)) && stem(one) == stem(other)
}

pub fn audio(name: &str) -> bool {
    audio_file(name) || ["audio", "speech", "waveform"].contains(&&*last_part(name))
}

pub fn rate(name: &str) -> bool {
    let last = last_part(name);
    last == "sr" || ["sample_rate", "sampling_rate", "samplerate"].iter().any(|it| last.ends_with(it))
}

/// Whether it tells of the data before it was converted, as `original_sample_rate` does.
pub fn former(name: &str) -> bool {
    has_word_starting(name, &["orig", "source", "src", "native"])
}

pub fn depth(name: &str) -> bool {
    let name = name.to_lowercase();
    name.contains("depth") || name.contains("disparity")
}

pub fn mask(name: &str) -> bool {
    has_word_starting(name, &["mask", "seg", "instance", "label", "annotation"])
}

/// What an episode has for each step.
pub fn series(name: &str) -> bool {
    has_word_starting(name, &["action", "reward", "discount", "steps"])
}
