//! The colours that stand for numbers.

/// Viridis. The page has the same stops for its legend.
const SCALE: [u32; 9] =
    [0x440154, 0x472d7b, 0x3b528b, 0x2c728e, 0x21918c, 0x28ae80, 0x5ec962, 0xaddc30, 0xfde725];

/// Where a value lies in a range, from 0 to 1.
pub fn share(value: f64, (low, high): (f64, f64)) -> f64 {
    if high == low { f64::from(value > high) } else { ((value - low) / (high - low)).clamp(0.0, 1.0) }
}

/// Transparent for what is no finite number.
pub fn scale_colour(value: f64, range: (f64, f64)) -> [u8; 4] {
    if !value.is_finite() {
        return [0; 4];
    }
    let place = share(value, range) * (SCALE.len() - 1) as f64;
    let stop = (place as usize).min(SCALE.len() - 2);
    let [from, to] = [stop, stop + 1].map(|stop| SCALE[stop].to_be_bytes().map(f64::from));
    let mix = |at: usize| (from[at] + (to[at] - from[at]) * (place - stop as f64)).round() as u8;
    [mix(1), mix(2), mix(3), 255]
}

/// Hues a golden angle apart, so that neighbouring numbers differ most.
pub fn instance_colour(id: i64) -> [u8; 3] {
    let hue = (id.rem_euclid(1 << 20) as f64 * 0.618_034).fract() * 6.0;
    [5.0, 3.0, 1.0].map(|shift: f64| {
        let k = (hue + shift) % 6.0;
        (245.0 - 170.0 * k.min(4.0 - k).clamp(0.0, 1.0)) as u8
    })
}
