//! Fetched bytes that will be read again, in a file with no name.
//!
//! The blocks of one row group share its dictionaries and pages, and a shuffle reads them too far apart for
//! memory to keep those. Where the disk has no room or fails, they are fetched again.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use futures_util::{StreamExt, stream};
use tokio::sync::OnceCell;
use tokio::task::block_in_place;

use super::object::{ObjectInfo, OpenObject};
use crate::buffer::Buffer;
use crate::error::{Error, Result};
use crate::panics::lock;

const MOST_SIZE: u64 = 16 << 30;
/// Several ranks may share the disk, so each takes only this part of what is free.
const FREE_SHARE: u64 = 8;
/// Requests that one range makes at once.
const AT_ONCE: usize = 8;

#[derive(Default)]
pub(super) struct Spill {
    file: OnceLock<Option<File>>,
    /// The bytes that its parts have, or will have.
    size: AtomicU64,
    /// By the address of their `ObjectInfo`, which is held so that it is not used again.
    objects: Mutex<HashMap<usize, (Arc<ObjectInfo>, Parts)>>,
}

/// By their ends. They do not overlap.
type Parts = BTreeMap<u64, Arc<Part>>;

struct Part {
    range: Range<u64>,
    /// Its offset in the file, if it has room there.
    place: Option<u64>,
    /// Whoever comes first fetches it, and the others wait for that.
    is_written: OnceCell<bool>,
}

impl Spill {
    /// The bytes of a range, of which only those are fetched that never were.
    pub async fn fetch(&self, object: &OpenObject, folder: &Path, range: Range<u64>) -> Result<Buffer> {
        let open = || fs::create_dir_all(folder).and_then(|()| tempfile::tempfile_in(folder)).ok();
        let Some(file) = block_in_place(|| self.file.get_or_init(open)) else {
            return object.clone().fetch(range).await;
        };
        let read = |part: Arc<Part>| {
            let wanted = part.range.start.max(range.start)..part.range.end.min(range.end);
            async move { part.read(object, file, wanted).await }
        };
        let reads: Vec<_> = self.parts(&object.info, file, range.clone()).into_iter().map(read).collect();
        let mut pieces = stream::iter(reads).buffered(AT_ONCE);
        let mut bytes = pieces.next().await.transpose()?.unwrap_or_default();
        while let Some(piece) = pieces.next().await {
            bytes.extend(&piece?);
        }
        Ok(bytes)
    }

    /// Those that cover a range, in order.
    fn parts(&self, info: &Arc<ObjectInfo>, file: &File, mut range: Range<u64>) -> Vec<Arc<Part>> {
        let free = rustix::fs::fstatvfs(file).map_or(0, |it| it.f_bavail.saturating_mul(it.f_frsize));
        let (most, mut found) = (MOST_SIZE.min(free / FREE_SHARE), Vec::new());
        let mut objects = lock(&self.objects);
        let (_, known) =
            objects.entry(Arc::as_ptr(info).addr()).or_insert_with(|| (info.clone(), Parts::new()));
        while !range.is_empty() {
            let part = match known.range(range.start + 1..).next().map(|(_, part)| part) {
                Some(next) if next.range.start <= range.start => next.clone(),
                next => {
                    let gap = range.start..next.map_or(range.end, |it| it.range.start.min(range.end));
                    let grown = |size: u64| Some(size + (gap.end - gap.start)).filter(|&size| size <= most);
                    let place = self.size.fetch_update(Ordering::Relaxed, Ordering::Relaxed, grown).ok();
                    let part = Arc::new(Part { range: gap, place, is_written: OnceCell::new() });
                    known.extend(place.map(|_| (part.range.end, part.clone())));
                    part
                }
            };
            range.start = part.range.end;
            found.push(part);
        }
        found
    }
}

impl Part {
    async fn read(&self, object: &OpenObject, file: &File, wanted: Range<u64>) -> Result<Buffer> {
        let Some(place) = self.place else { return object.clone().fetch(wanted).await };
        let mut fetched = None;
        let write = async {
            let bytes = fetched.insert(object.clone().fetch(self.range.clone()).await?);
            Ok::<_, Error>(block_in_place(|| file.write_all_at(bytes, place)).is_ok())
        };
        let is_written = *self.is_written.get_or_try_init(|| write).await?;
        if let Some(bytes) = fetched.filter(|_| wanted == self.range) {
            return Ok(bytes);
        }
        let (len, offset) = ((wanted.end - wanted.start) as usize, place + (wanted.start - self.range.start));
        let mut bytes = Buffer::with_capacity(len);
        if is_written && block_in_place(|| file.read_exact_at(bytes.append(len), offset)).is_ok() {
            return Ok(bytes);
        }
        object.clone().fetch(wanted).await
    }
}
