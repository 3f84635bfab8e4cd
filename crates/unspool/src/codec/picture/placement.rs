//! Which part of an image goes where in the output. This is geometry alone, known before any pixel is.
//!
//! Pairs are in the order of a shape: down, then across.

use std::ops::Range;

use super::orientation::Orientation;
use crate::schema::{Fit, Image, Interpolation};

/// Rows and columns of pixels.
pub(in crate::codec) type Rectangle = [Range<usize>; 2];

/// One direction of a placement.
#[derive(Clone, Debug, PartialEq)]
pub(in crate::codec) struct Axis {
    /// The pixels of the image.
    pub len: usize,
    /// Those that a filter may read. It takes a random crop for all there is, as after cutting it out.
    pub within: Range<usize>,
    /// Where the part that is shown starts in `within`, and how long it is. Both may be fractions.
    pub start: f64,
    pub extent: f64,
    /// The pixels of the output.
    pub out: usize,
    /// Those that show the part. The others are padding.
    pub filled: Range<usize>,
}

impl Axis {
    pub fn whole(len: usize, out: usize) -> Self {
        Self { len, within: 0..len, start: 0.0, extent: len as f64, out, filled: 0..out }
    }

    /// One that takes these pixels as they are.
    pub fn copying(pixels: Range<usize>) -> Self {
        Self { len: pixels.end, within: pixels.clone(), ..Self::whole(pixels.len(), pixels.len()) }
    }

    /// Pixels of the image for each one of the output.
    pub fn step(&self) -> f64 {
        self.extent / self.filled.len() as f64
    }

    /// Whether each pixel of the output is just one of the image.
    pub fn is_copy(&self) -> bool {
        self.extent == self.filled.len() as f64 && self.start.fract() == 0.0
    }

    /// The pixels that the filter reads.
    pub fn reads(&self, filter: Interpolation) -> Range<usize> {
        let margin = if self.is_copy() { 0.0 } else { support(filter) * self.step().max(1.0) + 1.0 };
        let [first, end] = [(self.start - margin).floor(), (self.start + self.extent + margin).ceil()];
        self.within.start + first as usize..self.within.end.min(self.within.start + end as usize)
    }

    /// The same with the image read backwards.
    fn mirrored(&self) -> Self {
        let start = (self.within.len() as f64 - self.start - self.extent).max(0.0);
        Self { within: self.len - self.within.end..self.len - self.within.start, start, ..self.clone() }
    }

    /// The same in an image that has one pixel for each `by` of this one.
    pub fn reduced(&self, by: usize) -> Self {
        let within = self.within.start / by..self.within.end.div_ceil(by);
        let [start, extent] =
            [(self.within.start % by) as f64 + self.start, self.extent].map(|it| it / by as f64);
        Self { len: self.len.div_ceil(by), within, start, extent, ..self.clone() }
    }

    /// The same shares of an image and an output of other sizes.
    fn followed(&self, len: usize, out: usize) -> Self {
        let in_image = |at: f64| at * len as f64 / self.len as f64;
        let in_output = |at: usize| (at as f64 * out as f64 / self.out as f64).round() as usize;
        let [first, end] = [self.within.start, self.within.end].map(|at| in_image(at as f64));
        let within = first as usize..len.min(end.ceil() as usize);
        let start = first.fract() + in_image(self.start);
        let extent = in_image(self.extent).min(within.len() as f64 - start);
        let before = in_output(self.filled.start).min(out - 1);
        Self { len, within, start, extent, out, filled: before..in_output(self.filled.end).max(before + 1) }
    }
}

/// How far a filter reaches from a pixel's centre, in pixels of the coarser grid.
pub(in crate::codec) fn support(filter: Interpolation) -> f64 {
    match filter {
        Interpolation::Nearest => 0.0,
        Interpolation::Bilinear => 1.0,
        Interpolation::Bicubic => 2.0,
    }
}

/// What the geometry needs to know of one picture.
#[derive(Clone, Copy)]
pub(in crate::codec) struct Picture {
    /// As stored.
    pub size: [usize; 2],
    pub orientation: Orientation,
    pub is_photo: bool,
}

/// The way from one stored image to its output: made upright, cut, resized, padded, and last flipped.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Placement {
    /// Of the upright image.
    pub(in crate::codec) axes: [Axis; 2],
    pub(in crate::codec) orientation: Orientation,
    pub(in crate::codec) filter: Interpolation,
    pub flip: bool,
}

impl Placement {
    /// `seed` is the record's. With a `lead`, the picture shows the same share of itself as that one does.
    pub(in crate::codec) fn new(options: &Image, picture: Picture, seed: u64, lead: Option<&Self>) -> Self {
        let size = picture.orientation.arrange(picture.size);
        let target = options.size.unwrap_or(size);
        let mut random = Random(crate::hash::salted(seed, options.view.into()));
        let flip = random.unit() < 0.5 && options.flip;
        let axes = match lead {
            Some(lead) => [0, 1].map(|axis| lead.axes[axis].followed(size[axis], target[axis])),
            None => fitted(options, size, target, &mut random),
        };
        Self { axes, orientation: picture.orientation, filter: options.filter(picture.is_photo), flip }
    }

    /// Of the output.
    pub fn size(&self) -> [usize; 2] {
        self.axes.each_ref().map(|axis| axis.out)
    }

    /// For x and then y, the factor and the offset that take a coordinate of the upright image to the output.
    /// Both count from the corner of the first pixel; `relative` coordinates are fractions of the image.
    pub fn map(&self, relative: bool) -> [[f64; 2]; 2] {
        let [y, x] = self.axes.each_ref().map(|axis| {
            let factor = axis.filled.len() as f64 / axis.extent;
            let offset = axis.filled.start as f64 - (axis.within.start as f64 + axis.start) * factor;
            [if relative { factor * axis.len as f64 } else { factor }, offset]
        });
        [if self.flip { [-x[0], self.axes[1].out as f64 - x[1]] } else { x }, y]
    }

    /// The rows and columns of the output that are no padding.
    pub(in crate::codec) fn filled(&self) -> Rectangle {
        let [down, across] = &self.axes;
        let flipped = across.out - across.filled.end..across.out - across.filled.start;
        [down.filled.clone(), if self.flip { flipped } else { across.filled.clone() }]
    }

    /// For x and then y, where the picture starts and ends in the output.
    pub fn picture(&self) -> [[f64; 2]; 2] {
        let [down, across] = self.filled().map(|pixels| [pixels.start as f64, pixels.end as f64]);
        [across, down]
    }

    /// The axes of the image as it is stored.
    pub(in crate::codec) fn stored_axes(&self) -> [Axis; 2] {
        let stored = |axis: usize| {
            if self.orientation.mirrored[axis] { self.axes[axis].mirrored() } else { self.axes[axis].clone() }
        };
        self.orientation.arrange([0, 1].map(stored))
    }

    /// The stored pixels that rendering reads, if they are decoded at 1 / `reduction` of their scale. It
    /// counts in pixels of the full scale, from a multiple of `reduction`.
    pub(in crate::codec) fn reads(&self, reduction: usize) -> Rectangle {
        self.stored_axes().map(|axis| {
            let Range { start, end } = axis.reduced(reduction).reads(self.filter);
            start * reduction..axis.len.min(end * reduction)
        })
    }

    /// The largest reduction that changes the output little: the filter still halves each side after it.
    pub(in crate::codec) fn reduction(&self) -> usize {
        let step = self.least_step();
        let fits =
            |&reduction: &usize| self.filter != Interpolation::Nearest && step >= 2.0 * reduction as f64;
        [8, 4, 2].into_iter().find(fits).unwrap_or(1)
    }

    /// What that reduction may leave out, as a mean square of levels, for the output to keep 40 dB.
    ///
    /// The bounds are from the worst of text, sharp shapes and waves in saturated colours. Misplaced edges count less
    /// as the filter widens, but clipped colours do not.
    pub(in crate::codec) fn most_loss(&self, reduction: usize) -> u64 {
        let [edges, clipping] = match reduction {
            2 => [100.0, 150.0],
            4 => [240.0, 440.0],
            _ => [360.0, 900.0],
        };
        let most = f64::min(edges * (self.least_step() / (2 * reduction) as f64).powi(2), clipping);
        (if self.filter == Interpolation::Bicubic && reduction == 2 { most / 4.0 } else { most }) as u64
    }

    fn least_step(&self) -> f64 {
        self.axes[0].step().min(self.axes[1].step())
    }

    /// Whether the output has all stored pixels in their places, but for a flip.
    pub(in crate::codec) fn is_whole(&self) -> bool {
        self.orientation == Orientation::default()
            && self.axes.iter().all(|axis| *axis == Axis::whole(axis.len, axis.len))
    }
}

fn fitted(options: &Image, size: [usize; 2], target: [usize; 2], random: &mut Random) -> [Axis; 2] {
    let (sides, to) = (size.map(|side| side as f64), target.map(|side| side as f64));
    let mut axes = [0, 1].map(|axis| Axis::whole(size[axis], target[axis]));
    match options.fit {
        Fit::Stretch => {}
        Fit::Pad => {
            for (nth, axis) in axes.iter_mut().enumerate() {
                // Dividing first makes halves round as Pillow's do.
                let len = (sides[nth] / sides[1 - nth] * to[1 - nth]).round_ties_even().min(to[nth]).max(1.0);
                let margin = ((to[nth] - len) / 2.0).round_ties_even();
                axis.filled = margin as usize..(margin + len) as usize;
            }
        }
        Fit::Crop => {
            for (axis, extent) in axes.iter_mut().zip(largest_within(sides, to)) {
                axis.extent = extent * options.crop_fraction;
                axis.start = (axis.len as f64 - axis.extent) / 2.0;
            }
        }
        Fit::RandomCrop => {
            for (axis, [start, len]) in axes.iter_mut().zip(random_part(sides, options, random)) {
                (axis.within, axis.extent) = (start as usize..(start + len) as usize, len);
            }
        }
    }
    axes
}

/// The size of the largest box in these proportions.
fn largest_within([height, width]: [f64; 2], [down, across]: [f64; 2]) -> [f64; 2] {
    // Multiplying first gives exactly the whole if the proportions are its own.
    [(width * down / across).min(height), (height * across / down).min(width)]
}

/// A start and a length for each axis, drawn as torchvision's `RandomResizedCrop` draws them.
fn random_part(sides: [f64; 2], options: &Image, random: &mut Random) -> [[f64; 2]; 2] {
    let [height, width] = sides;
    for _ in 0..10 {
        let area = width * height * random.between(options.scale);
        let ratio = random.between(options.ratio.map(f64::ln)).exp();
        let (across, down) = ((area * ratio).sqrt().round(), (area / ratio).sqrt().round());
        if (1.0..=width).contains(&across) && (1.0..=height).contains(&down) {
            let mut start = |room: f64| random.between([0.0, room + 1.0]).floor().min(room);
            let left = start(width - across);
            return [[start(height - down), down], [left, across]];
        }
    }
    let part = largest_within(sides, [1.0, (width / height).clamp(options.ratio[0], options.ratio[1])]);
    [0, 1].map(|axis| {
        let len = part[axis].round().max(1.0);
        [((sides[axis] - len) / 2.0).floor(), len]
    })
}

/// SplitMix64. Its numbers decide what users see, so they must not change with a dependency.
struct Random(u64);

impl Random {
    fn unit(&mut self) -> f64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        (crate::hash::scramble(self.0) >> 11) as f64 / (1u64 << 53) as f64
    }

    fn between(&mut self, [low, high]: [f64; 2]) -> f64 {
        low + self.unit() * (high - low)
    }
}

/// Ties the pictures of a column to the other fields of their records.
pub(crate) trait View {
    /// The placement that the picture at this index follows.
    fn lead(&self, index: usize) -> Option<Placement>;

    /// Hears of each placement, in order.
    fn note(&self, index: usize, placement: &Placement);
}
