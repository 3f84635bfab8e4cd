//! From a clip to the frames that are asked for: decode, mix, resample, interleave.
//!
//! Samples go on a few at a time, so they stay in the cache and a long clip takes no memory of its own.

use std::ops::Range;

use fearless_simd::Level;

use crate::planes::Planes;
use crate::resample::{Blocks, Resampler};
use crate::{Body, Clip, Header, Result};

/// Making one takes as long as a short clip does, and few datasets have more rates.
const KEPT_RESAMPLERS: usize = 4;
/// Of one packet, in any of the formats.
const MOST_PACKET_FRAMES: u64 = 1 << 16;

/// A part of a clip, in some form.
#[derive(Clone, Debug)]
pub struct Request {
    /// Frames in a second.
    pub rate: u32,
    /// 1 for the mean, or the stored number. A clip with one channel fills any number.
    pub channels: usize,
    /// Counted at `rate`, and within the clip.
    pub frames: Range<u64>,
}

struct Needs {
    /// If it is resampled.
    blocks: Option<Blocks>,
    /// The first frame that comes out, which may be before those that are asked for.
    start: u64,
    /// The frames of it that go in before the stored ones.
    silence: usize,
    stored: Range<u64>,
    planes: usize,
}

impl Request {
    fn needs(&self, header: Header) -> Result<Needs> {
        let blocks = (self.rate != header.rate).then(|| Blocks::new(header.rate, self.rate)).transpose()?;
        let (start, silence, stored) =
            blocks.map_or((self.frames.start, 0, self.frames.clone()), |it| it.reads(&self.frames));
        let stored = stored.start.min(header.frames)..stored.end.min(header.frames);
        Ok(Needs { blocks, start, silence, stored, planes: self.channels.min(header.channels) })
    }

    /// The bytes of all samples before they are resampled, and about those that reading takes at a time.
    pub fn working_sizes(&self, header: Header) -> Result<[u64; 2]> {
        let Needs { blocks, stored, planes, .. } = self.needs(header)?;
        let (frames, frame_size) = (stored.end - stored.start, 4 * planes as u64);
        let held = frames.min(MOST_PACKET_FRAMES) + blocks.map_or(0, |it| it.window().0 as u64);
        Ok([frames.saturating_mul(frame_size), held * frame_size + blocks.map_or(0, |it| it.working_size())])
    }
}

/// Reads one clip after another, and keeps its buffers between them.
#[derive(Default)]
pub struct Reader {
    planes: Planes,
    /// The latest comes last.
    resamplers: Vec<Resampler>,
}

impl Reader {
    /// `out` holds just the frames of the request, interleaved. The decoders may panic on damage.
    pub fn read(&mut self, clip: &Clip<'_>, request: &Request, out: &mut [f32]) -> Result<()> {
        if request.frames.is_empty() {
            return Ok(());
        }
        let Needs { blocks, start, silence, stored, planes: count } = request.needs(clip.header)?;
        let (planes, window) = (&mut self.planes, blocks.map_or(0, |it| it.window().0));
        planes.reset(count, window)?;
        planes.pad_to(silence);
        let resampler = blocks.map(|blocks| resampler(&mut self.resamplers, blocks));
        let mut output = Output { request, resampler, next: start, out };
        let sink = |planes: &mut Planes| output.take(planes);
        match &clip.body {
            Body::Pcm(pcm) => pcm.decode(clip.header.channels, stored, planes, sink),
            Body::Packets(packets) => packets.decode(Level::new(), clip.header, stored, planes, sink)?,
        }
        while output.resampler.is_some() && output.next < request.frames.end {
            planes.pad_to(window);
            output.take(planes);
        }
        Ok(())
    }
}

fn resampler(kept: &mut Vec<Resampler>, blocks: Blocks) -> &mut Resampler {
    let known = kept.iter().position(|it| it.blocks == blocks).map(|at| kept.remove(at));
    kept.drain(..kept.len().saturating_sub(KEPT_RESAMPLERS - 1));
    kept.push_mut(known.unwrap_or_else(|| Resampler::new(blocks)))
}

struct Output<'a> {
    request: &'a Request,
    resampler: Option<&'a mut Resampler>,
    /// The frame that comes out next.
    next: u64,
    out: &'a mut [f32],
}

impl Output<'_> {
    /// Removes from `planes` what can be finished.
    fn take(&mut self, planes: &mut Planes) {
        let (count, held, mut used) = (planes.0.len(), planes.frames(), 0);
        let (window, step) = self.resampler.as_ref().map_or((held.max(1), held), |it| it.blocks.window());
        let (Range { start, end }, channels) = (self.request.frames.clone(), self.request.channels);
        while held - used >= window {
            let first = self.next;
            for (nth, plane) in planes.0.iter().enumerate() {
                let samples = self.resampler.as_mut().map_or(&plane[..], |it| it.step(&plane[used..]));
                self.next = first + samples.len() as u64;
                let within = |frame: u64| (frame.clamp(first, self.next) - first) as usize;
                let samples = &samples[within(start)..within(end)];
                let frames = &mut self.out[(first.clamp(start, end) - start) as usize * channels..];
                if channels == 1 {
                    frames[..samples.len()].copy_from_slice(samples);
                    continue;
                }
                for (frame, &sample) in frames.chunks_exact_mut(channels).zip(samples) {
                    if count == 1 { frame.fill(sample) } else { frame[nth] = sample }
                }
            }
            used += step;
        }
        planes.0.iter_mut().for_each(|plane| drop(plane.drain(..used)));
    }
}
