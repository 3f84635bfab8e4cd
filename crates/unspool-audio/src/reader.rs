//! From a clip to the frames that are asked for: decode, mix, resample, interleave.

use std::ops::Range;

use crate::planes::Planes;
use crate::resample::{Chunks, Resampler};
use crate::{Body, Clip, Header, Result};

/// Making one takes longer than a short clip does, and few datasets have more rates.
const KEPT_RESAMPLERS: usize = 4;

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

impl Request {
    /// How it is resampled, if it is, the stored frames that it needs, and their planes.
    fn needs(&self, header: Header) -> Result<(Option<Chunks>, Range<u64>, usize)> {
        let chunks = (self.rate != header.rate).then(|| Chunks::new(header.rate, self.rate)).transpose()?;
        let Range { start, end } = chunks.map_or(self.frames.clone(), |it| it.reads(&self.frames));
        Ok((chunks, start.min(header.frames)..end.min(header.frames), self.channels.min(header.channels)))
    }

    /// The bytes of the samples before they are resampled, and about those of all else that reading takes.
    pub fn working_sizes(&self, header: Header) -> Result<[u64; 2]> {
        let (chunks, stored, planes) = self.needs(header)?;
        Ok([
            (stored.end - stored.start).saturating_mul(4 * planes as u64),
            chunks.map_or(0, |it| it.working_size()),
        ])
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
        let (chunks, stored, count) = request.needs(clip.header)?;
        self.planes.reset(count, (stored.end - stored.start) as usize)?;
        match &clip.body {
            Body::Pcm(pcm) => pcm.decode(clip.header.channels, stored, &mut self.planes),
            Body::Packets(packets) => packets.decode(clip.header, stored, &mut self.planes)?,
        }
        let mut resampler = chunks.map(|chunks| resampler(&mut self.resamplers, chunks));
        let channels = request.channels;
        for (nth, plane) in self.planes.0.iter().enumerate() {
            let mut put = |at: usize, samples: &[f32]| {
                let frames = &mut out[at * channels..][..samples.len() * channels];
                if channels == 1 {
                    return frames.copy_from_slice(samples);
                }
                for (frame, &sample) in frames.chunks_exact_mut(channels).zip(samples) {
                    if count == 1 { frame.fill(sample) } else { frame[nth] = sample }
                }
            };
            match &mut resampler {
                Some(resampler) => resampler.run(plane, &request.frames, put),
                None => put(0, plane),
            }
        }
        Ok(())
    }
}

fn resampler(kept: &mut Vec<Resampler>, chunks: Chunks) -> &mut Resampler {
    let known = kept.iter().position(|it| it.chunks == chunks).map(|at| kept.remove(at));
    kept.drain(..kept.len().saturating_sub(KEPT_RESAMPLERS - 1));
    kept.push_mut(known.unwrap_or_else(|| Resampler::new(chunks)))
}
