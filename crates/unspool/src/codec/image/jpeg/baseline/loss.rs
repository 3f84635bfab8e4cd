//! Noticing when a reduced scale would cost too much.
//!
//! Photographs lose little, but sharp, saturated strokes change their colours and positions. Those have much of
//! their energy in the frequencies that are left out.

use super::idct::{Block, place};

/// Of a larger image, a part is enough to look at.
const ALL_MCUS: usize = 2048;

/// Adds up what the blocks of one image lose.
pub(super) struct Loss {
    /// For each component, its quantiser with zeros for what is kept, and the pixels for each of its samples.
    components: Vec<(Block, u64)>,
    /// One in so many chunks is looked at.
    every: usize,
    left: u64,
}

impl Loss {
    /// `most` is for the mean square in a pixel, summed over the components.
    pub fn new(most: u64, mcus: usize, mcu_pixels: usize) -> Self {
        let every = if mcus > ALL_MCUS { 7 } else { 1 };
        Self { components: Vec::new(), every, left: most.saturating_mul((mcus * mcu_pixels / every) as u64) }
    }

    /// Its blocks give `kept` samples, down and across.
    pub fn add_component(&mut self, quantiser: &Block, kept: [usize; 2], pixels: usize) {
        let mut steps = *quantiser;
        (0..kept[0]).for_each(|down| (0..kept[1]).for_each(|across| steps[place(down, across)] = 0));
        self.components.push((steps, pixels as u64));
    }

    /// Whether the chunk with this number is looked at. Neighbours have different numbers.
    pub fn looks_at(&self, chunk: usize) -> bool {
        chunk.is_multiple_of(self.every)
    }

    /// Fails once too much is lost.
    #[inline(always)]
    pub fn note(&mut self, component: usize, blocks: &[Block]) -> Option<()> {
        let (steps, pixels) = &self.components[component];
        let square = |(coefficient, step): (&i16, &i16)| i32::from(coefficient.wrapping_mul(*step)).pow(2);
        let lost = |block: &Block| block.iter().zip(steps).map(square).fold(0, i32::wrapping_add);
        let sum: u64 = blocks.iter().map(|block| u64::from(lost(block).cast_unsigned())).sum();
        self.left = self.left.checked_sub(sum * pixels)?;
        Some(())
    }
}
