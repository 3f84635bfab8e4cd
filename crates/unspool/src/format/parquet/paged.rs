//! A chunk of single numbers in a scan, of which each thread decodes just the pages that it needs.
//!
//! Their headers say which rows they have, so no thread waits for those before it, as it does with a cursor. And a page
//! that only one batch needs is decoded straight into that.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use super::cursor::{Cursor, Parts};
use super::fetch::ChunkFile;
use super::footer::decoded_size;
use super::groups::RowGroup;
use super::page::{PageReader, Scratch, StoredPage};
use super::part::DecodedPart;
use crate::buffer::Buffer;
use crate::column::Column;
use crate::error::{Partial, Result};
use crate::panics::lock;
use crate::schema::DType;

pub(super) struct Paged {
    root: usize,
    dtype: DType,
    walk: Mutex<Walk>,
    /// For the rows from the first page on that has no sound header of a known kind.
    rest: OnceLock<Cursor>,
}

struct Walk {
    reader: PageReader,
    /// Each with the number of its rows that nobody has taken.
    pages: VecDeque<(Arc<SharedPage>, usize)>,
    /// Where those end.
    end: usize,
}

/// A page, which the first thread that comes for it decodes.
struct SharedPage {
    rows: Range<usize>,
    is_claimed: AtomicBool,
    stored: Mutex<Option<StoredPage>>,
    decoded: OnceLock<Partial<Vec<Arc<DecodedPart>>>>,
}

impl Paged {
    pub fn new(group: &RowGroup, root: usize) -> Option<Self> {
        let layout = group.footer.layout(root)?;
        let dtype = layout.single_numbers()?;
        let chunks = group.footer.chunks(group.index, root);
        group.limits.check_record(decoded_size(chunks).checked_div(group.len as u64)?).ok()?;
        let file = ChunkFile::new(group.file.clone(), group.limits, chunks);
        let walk =
            Walk { reader: PageReader::new(file, chunks.first()?, layout)?, pages: VecDeque::new(), end: 0 };
        Some(Self { root, dtype, walk: Mutex::new(walk), rest: OnceLock::new() })
    }

    /// The pages that have some of these rows.
    fn pages(&self, group: &RowGroup, rows: &Range<usize>) -> Vec<Arc<SharedPage>> {
        let walk = &mut *lock(&self.walk);
        while walk.end < rows.end && self.rest.get().is_none() {
            if walk.step(group.len).is_none() {
                self.rest.get_or_init(|| Cursor::new(self.root, walk.end..group.len));
            }
        }
        let first = walk.pages.partition_point(|(page, _)| page.rows.end <= rows.start);
        let pages = walk.pages.range(first..).map(|(page, _)| page);
        pages.take_while(|page| page.rows.start < rows.end).cloned().collect()
    }

    /// Decodes the pages that these rows share with others, unless that means waiting for another thread.
    pub fn try_decode(&self, group: &RowGroup, rows: &Range<usize>) -> bool {
        let mut is_done = true;
        for page in
            self.pages(group, rows).iter().filter(|page| !page.lies_in(rows) && page.decoded.get().is_none())
        {
            match page.is_claimed.swap(true, Relaxed) {
                true => is_done = false,
                false => drop(page.decoded(group, self.root)),
            }
        }
        is_done && self.rest.get().is_none_or(|rest| rest.advance(group, rows.end, false))
    }

    /// `None` leaves them to [`find`](Self::find), which says what is wrong.
    pub fn column(&self, group: &RowGroup, rows: &Range<usize>, scratch: &mut Scratch) -> Option<Column> {
        let values = Buffer::try_with_capacity(rows.len() * self.dtype.size())?;
        let mut column = Column::scalars(self.dtype, values);
        for page in self.pages(group, rows) {
            let (start, end) = (rows.start + column.len(), page.rows.end.min(rows.end));
            page.rows.contains(&start).then_some(())?;
            let own = page.lies_in(rows).then(|| lock(&page.stored).take()).flatten();
            if let Some(own) = own {
                own.append_to(&mut column, scratch)?;
                continue;
            }
            let [part] = &page.decoded(group, self.root).good[..] else { return None };
            (part.rows == page.rows).then_some(())?;
            column.append(&part.fields[0].column, start - part.rows.start..end - part.rows.start);
        }
        (column.len() == rows.len()).then_some(column)
    }

    /// Adds these rows to `parts`, or those before an error.
    pub fn find(&self, group: &RowGroup, mut rows: Range<usize>, parts: &mut Parts) -> Result<()> {
        for page in self.pages(group, &rows) {
            let Partial { good, error } = page.decoded(group, self.root);
            for part in good {
                if part.rows.contains(&rows.start) && !rows.is_empty() {
                    let (start, end) = (part.rows.start, part.rows.end.min(rows.end).min(page.rows.end));
                    parts.push((part.clone(), rows.start - start..end - start));
                    rows.start = end;
                }
            }
            if let Some(error) = error.as_ref().filter(|_| rows.start < rows.end.min(page.rows.end)) {
                return Err(error.clone());
            }
        }
        match self.rest.get() {
            _ if rows.is_empty() => Ok(()),
            Some(rest) => rest.find(group, rows, parts),
            // They have been released, and are asked for again.
            None => Cursor::new(self.root, rows.clone()).find(group, rows, parts),
        }
    }

    /// Marks these rows as copied, and frees the pages that have no others left.
    pub fn release(&self, rows: Range<usize>) {
        self.rest.get().inspect(|rest| rest.release(rows.clone()));
        let pages = &mut lock(&self.walk).pages;
        pages.retain_mut(|(page, untaken)| {
            let taken = page.rows.end.min(rows.end).saturating_sub(page.rows.start.max(rows.start));
            *untaken = untaken.saturating_sub(taken);
            *untaken > 0
        });
    }
}

impl Walk {
    /// Finds one more page, if it fits a row group of `len` rows.
    fn step(&mut self, len: usize) -> Option<()> {
        let page = self.reader.next().ok()??;
        let rows = self.end..self.end + page.rows()?;
        (if self.reader.left.is_empty() { rows.end == len } else { rows.end < len }).then_some(())?;
        self.end = rows.end;
        let (untaken, stored) = (rows.len(), Mutex::new(Some(page)));
        let page = SharedPage { rows, is_claimed: AtomicBool::new(false), stored, decoded: OnceLock::new() };
        self.pages.push_back((Arc::new(page), untaken));
        Some(())
    }
}

impl SharedPage {
    fn lies_in(&self, rows: &Range<usize>) -> bool {
        rows.start <= self.rows.start && self.rows.end <= rows.end
    }

    /// A page that is refused goes to a cursor, which has the library read it or report the error.
    fn decoded(&self, group: &RowGroup, root: usize) -> &Partial<Vec<Arc<DecodedPart>>> {
        self.decoded.get_or_init(|| {
            let decode = || lock(&self.stored).take()?.decode().ok()??.into_part(self.rows.start);
            decode().map(|part| Partial::whole(vec![Arc::new(part)])).unwrap_or_else(|| {
                let cursor = Cursor::new(root, self.rows.clone());
                cursor.advance(group, self.rows.end, true);
                Partial { error: cursor.error_at(self.rows.end), good: cursor.drain() }
            })
        })
    }
}
