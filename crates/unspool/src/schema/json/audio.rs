//! The keys of audio.

use serde_json::{Value, json};

use super::{member, name_of, named};
use crate::error::Result;
use crate::schema::{Audio, Fit};

pub(super) const KEYS: &str = "rate, resample, channels, seconds, fit";
const FITS: [(&str, Fit); 3] = [("pad", Fit::Pad), ("crop", Fit::Crop), ("random_crop", Fit::RandomCrop)];

/// Those that are not at their defaults.
pub(super) fn members(audio: &Audio) -> [(&'static str, Option<Value>); 5] {
    [
        ("rate", audio.rate.map(Value::from)),
        ("resample", (audio.rate.is_some() && !audio.resamples).then(|| json!(false))),
        ("channels", audio.channels.map(Value::from)),
        ("seconds", audio.seconds.map(Value::from)),
        ("fit", (audio.fit != Fit::Pad).then(|| name_of(&FITS, audio.fit).into())),
    ]
}

/// From the [`KEYS`] of a declaration.
pub(super) fn read(declaration: &Value) -> Result<Audio> {
    let rate: Option<u32> = member("rate", &declaration["rate"], "a whole number of frames in a second")?;
    let resample: Option<bool> = member("resample", &declaration["resample"], "true or false")?;
    let fit = &declaration["fit"];
    Ok(Audio {
        rate,
        resamples: rate.is_some() && resample != Some(false),
        channels: member("channels", &declaration["channels"], "a number")?,
        seconds: member("seconds", &declaration["seconds"], "a number")?,
        fit: if fit.is_null() { Fit::Pad } else { named(&FITS, "fit", fit)? },
    })
}
