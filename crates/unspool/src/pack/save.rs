//! Choosing a format by the file's name, and giving the file that name only when it is whole.

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::Path;

use flate2::write::GzEncoder;

use rustix::io::Errno;

use super::tensor::interrupted;
use super::{Pack, PackFormat, ShouldContinue, json_text, navec, npy, npz, repeated, safetensors, slovnet};
use crate::error::{Error, Result};
use crate::format::WRITABLE;
use crate::io::sink::{self, Target, write_whole_by};
use crate::io::{Storage, is_url};

pub(super) type Output<'a> = BufWriter<InterruptibleFile<'a>>;

/// A file whose writes fail once the caller asks to stop.
pub(super) struct InterruptibleFile<'a>(&'a File, ShouldContinue<'a>);

impl Write for InterruptibleFile<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.1() { self.0.write(bytes) } else { Err(interrupted()) }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Seek for InterruptibleFile<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.0.seek(to)
    }
}

impl Pack<'_> {
    /// Writes the same bytes for the same content. Without `format` the name decides, or else the pack's own.
    pub(crate) fn save(
        &self,
        path: &Path,
        format: Option<PackFormat>,
        overwrite: bool,
        storage: &Storage,
        should_continue: ShouldContinue<'_>,
    ) -> Result<()> {
        let path = &*crate::text::without_file_scheme(path);
        let save = || {
            let (named, gzip) = self.called_for(path)?;
            let format = format.or(named).or(self.format).ok_or_else(|| {
                Error::argument("the name does not tell the format")
                    .remedy("End it in .safetensors, .npz, .npy or .tar, or pass format= (--to-format)")
            })?;
            if !overwrite && path.symlink_metadata().is_ok() {
                let exists = Error::from(io::Error::from(Errno::EXIST));
                return Err(exists.remedy("Pass overwrite=True (--force) to replace it"));
            }
            let twice = repeated(self.tensors.iter().map(|it| &it.name))
                .or(repeated(self.documents.iter().map(|it| &it.0)))
                .or(repeated(self.vocabs.iter().map(|it| &it.0)));
            if let Some(name) = twice {
                return Err(Error::argument("two members have this name")
                    .remedy("Rename one")
                    .in_field(name));
            }
            for (name, text) in &self.documents {
                json_text(text.as_bytes()).map_err(|error| error.in_field(name))?;
            }
            let fill = |file: &mut File| {
                if gzip {
                    // The tar and zip writers go back to fill in sizes.
                    let mut plain = tempfile::tempfile()?;
                    self.write(format, InterruptibleFile(&plain, should_continue))?;
                    plain.rewind()?;
                    let mut encoder = GzEncoder::new(
                        InterruptibleFile(file, should_continue),
                        flate2::Compression::default(),
                    );
                    io::copy(&mut plain, &mut encoder)?;
                    encoder.finish()?;
                } else {
                    self.write(format, InterruptibleFile(file, should_continue))?;
                }
                Ok(file.sync_all()?)
            };
            if !is_url(path) {
                return write_whole_by(path, overwrite, fill);
            }
            let mut store = sink::open(&Target::file(path), overwrite, Vec::new(), super::client(storage)?)?;
            let (mut file, mut part) = (tempfile::tempfile()?, vec![0; 1 << 20]);
            fill(&mut file)?;
            file.rewind()?;
            store.begin_shard()?;
            let mut check_interrupt = || if should_continue() { Ok(()) } else { Err(interrupted().into()) };
            while let count @ 1.. = file.read(&mut part)? {
                check_interrupt().and_then(|()| store.append(&part[..count]))?;
            }
            store.publish(&mut check_interrupt).map(drop)
        };
        save().map_err(|error| error.or_in_file(path))
    }

    /// The format that a name stands for, and whether it asks for gzip.
    fn called_for(&self, path: &Path) -> Result<(Option<PackFormat>, bool)> {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let plain = name.strip_suffix(".gz").unwrap_or(&name);
        let format = match plain.rsplit_once('.').map_or("", |(_, ending)| ending) {
            "tar" | "tgz" => {
                let is_navec = self.document("model").is_none()
                    && (self.format == Some(PackFormat::Navec)
                        || self.tensors.iter().any(|tensor| tensor.name == "codes"));
                Some(if is_navec { PackFormat::Navec } else { PackFormat::Slovnet })
            }
            "bz2" | "xz" | "zst" => {
                return Err(
                    Error::argument("a pack is written plain or with gzip").remedy("End the name in .gz")
                );
            }
            // Weights are often named `.bin` too.
            ending
                if ending != "bin" && WRITABLE.iter().any(|format| format.extensions.contains(&ending)) =>
            {
                return Err(Error::argument(format!("{ending} is a format of datasets, and this is a pack"))
                    .remedy("End the name in .safetensors, .npz, .npy or .tar"));
            }
            ending @ ("pt" | "pth" | "ckpt" | "pkl" | "h5" | "onnx" | "gguf") => {
                return Err(Error::argument(format!("a .{ending} file cannot be written"))
                    .remedy("End the name in .safetensors, .npz, .npy or .tar"));
            }
            ending => ending.parse().ok(),
        };
        Ok((format, plain != name || name.ends_with(".tgz")))
    }

    fn write(&self, format: PackFormat, file: InterruptibleFile<'_>) -> Result<()> {
        let mut out = BufWriter::with_capacity(64 << 10, file);
        match format {
            PackFormat::Slovnet => slovnet::write(self, &mut out),
            PackFormat::Navec => navec::write(self, &mut out),
            PackFormat::Npz => npz::write(self, &mut out),
            PackFormat::Npy => npy::write(self, &mut out),
            PackFormat::Safetensors => safetensors::write(self, &mut out),
        }?;
        Ok(out.flush()?)
    }
}
