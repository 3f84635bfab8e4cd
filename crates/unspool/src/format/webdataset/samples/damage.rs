//! Which samples a fault of the archive may have cost members, so that none is delivered in half.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use super::Samples;
use crate::error::{Error, Result};
use crate::format::webdataset::members::{name_as_text, split};
use crate::source::tar::{Entry, Gap};

const END_MARK: u64 = 1024;
/// What `tar` pads with at the blocking factors in common use, and at the largest.
const USUAL_PADDING: u64 = 64 << 10;
const MOST_PADDING: u64 = 2 << 20;

/// The ways in which an archive may end.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Ends {
    Any,
    /// Oddly too, unless something seems to be missing.
    Likely,
    Proper,
}

pub(super) fn unreachable_link(entry: &Entry) -> Error {
    let (name, target) = (name_as_text(&entry.name), name_as_text(entry.link.as_deref().unwrap_or_default()));
    Error::format(format!("the member {name:?} is a hard link to {target:?}, whose data is out of reach"))
        .remedy("Make the archive with `tar --hard-dereference`, or read it from an uncompressed file")
}

impl Samples {
    /// Gives the fault to the sample that lost a member, or to both neighbours if that is unknown.
    pub(super) fn blame(&mut self, gap: Gap, next: Option<&Entry>) {
        let before = self.found.back().map(|_| self.last_key.clone());
        let (name, after) = (gap.name(), next.and_then(|entry| split(&entry.name)));
        let own = split(&name).map(|(key, _)| key);
        let field = |extension: &[u8]| Arc::<str>::from(name_as_text(extension).to_lowercase());
        // The field that a neighbour would have lost. A checksum is a mere sum, so a wrong key can mend it too.
        let lost_by = |key: &[u8]| {
            let is_possible = own == Some(key) || gap.is_mended_by(&[key, &b"."[..]].concat());
            name.get(key.len() + 1..).filter(|_| is_possible).map(field)
        };
        let owner = match next {
            _ if !gap.is_local => None,
            // Without its extension, a long name is cut.
            Some(entry) if gap.is_extension() => after.map(|(key, _)| key).filter(|_| entry.name.len() < 99),
            _ => {
                let lacks = |lost: &Arc<str>| self.found.back().is_some_and(|it| it.member(lost).is_none());
                let earlier = before.as_deref().filter(|key| lost_by(key).as_ref().is_some_and(lacks));
                let later = after.and_then(|(key, extension)| {
                    Some((key, lost_by(key).filter(|lost| *lost != field(extension))?))
                });
                let is_misspelt = |key: &&[u8]| {
                    self.fields.keys().any(|known| gap.is_mended_by(&[key, &b"."[..], known, b"\0"].concat()))
                };
                // If a known extension mends the header, its key may well be right.
                if let Some(key) = own.filter(is_misspelt) {
                    if let Some(earlier) = earlier.filter(|_| after.is_none_or(|it| Some(it.0) != earlier)) {
                        self.accuse(earlier, gap.start, gap.fault.clone(), None);
                    }
                    self.accuse(key, gap.start, gap.fault.clone(), None);
                    if let Some(((later, lost), entry)) = later.filter(|it| it.0 != key).zip(next) {
                        self.accuse(later, entry.start, gap.fault, Some(lost));
                    }
                    return;
                }
                match (earlier, later, next) {
                    (Some(earlier), Some((later, lost)), Some(entry)) if earlier != later => {
                        self.accuse(earlier, gap.start, gap.fault.clone(), None);
                        return self.accuse(later, entry.start, gap.fault, Some(lost));
                    }
                    (None, None, _) if let Some((key, extension)) = split(&name) => {
                        return self.blame_stranger(key, field(extension), &gap, next);
                    }
                    (earlier, later, _) => earlier.or(later.map(|(key, _)| key)),
                }
            }
        };
        if owner.is_none() {
            self.blamed_next = Some(gap.fault.clone());
        }
        self.accuse(owner.or(before.as_deref()).unwrap_or(&name), gap.start, gap.fault, None);
    }

    /// For a member that no neighbour claims. Its key may be the damaged part, and so spell another sample's.
    fn blame_stranger(&mut self, key: &[u8], lost: Arc<str>, gap: &Gap, next: Option<&Entry>) {
        if self.found.back().is_some_and(|it| it.member(&lost).is_none()) {
            self.accuse(&self.last_key.clone(), gap.start, gap.fault.clone(), Some(lost.clone()));
        }
        let has_it = |&number: &usize| {
            number < self.delivered || self.found[number - self.delivered].member(&lost).is_some()
        };
        let namesake = self.numbers.get(key).copied().filter(has_it);
        if namesake.is_some() {
            self.numbers.remove(key);
        }
        self.accuse(key, gap.start, gap.fault.clone(), None);
        match namesake {
            Some(number) => drop(self.numbers.insert(key.to_vec(), number)),
            None => drop(self.doubtful_names.insert((key.to_vec(), lost.clone()))),
        }
        if let Some((entry, (later, _))) = next.and_then(|entry| Some((entry, split(&entry.name)?)))
            && later != key
            && !self.numbers.contains_key(later)
        {
            self.accuse(later, entry.start, gap.fault.clone(), Some(lost));
        }
    }

    /// Whether this member shows that a damaged name only seemed to have its key.
    pub(super) fn is_true_namesake(&mut self, key: &[u8], extension: &[u8], number: usize) -> bool {
        !self.doubtful_names.is_empty()
            && self.doubtful_names.remove(&(key.to_vec(), name_as_text(extension).to_lowercase().into()))
            && (number < self.delivered || self.found[number - self.delivered].members.is_empty())
    }

    fn accuse(&mut self, key: &[u8], start: u64, fault: Error, unless: Option<Arc<str>>) {
        if self.numbers.get(key).is_none_or(|&number| number < self.delivered) {
            self.start_sample(key, start);
        }
        let sample = &mut self.found[self.numbers[key] - self.delivered];
        sample.unless = unless.filter(|_| sample.fault.is_none());
        sample.fault.get_or_insert(fault);
    }

    /// An archive has ended with these zeros. A cut between members leaves none, and a download that
    /// broke off can leave many.
    pub(super) fn judge_end(&mut self, zeros: Range<u64>) -> Result<()> {
        let (count, start) = (zeros.end - zeros.start, zeros.start);
        let padding = count.saturating_sub(END_MARK);
        let fills_a_record = padding <= MOST_PADDING && zeros.end.is_multiple_of(padding.next_power_of_two());
        if self.ends == Ends::Any || (count > 0 && (padding <= USUAL_PADDING || fills_a_record)) {
            return Ok(());
        }
        let cause = match count {
            0 => "the archive has no end mark, so it seems cut short".to_owned(),
            _ => format!(
                "the archive has {count} zero bytes at offset {start}, where data seems to be missing"
            ),
        };
        self.doubt_scattered(&cause);
        let is_fault = self.ends == Ends::Proper || padding > MOST_PADDING;
        let others = (self.delivered + self.found.len()).saturating_sub(1).max(1);
        let Some(last) = self.found.back_mut() else {
            return if is_fault && self.walker.offset > 0 { Err(Error::damaged(cause)) } else { Ok(()) };
        };
        let usual = self.fields.values().filter(|field| field.members >= others);
        let lacking = usual.map(|field| &field.name).filter(|name| last.member(name).is_none()).min();
        if let Some(name) = lacking {
            last.fault.get_or_insert(Error::damaged(format!("{cause}: only this sample lacks {name:?}")));
        } else if is_fault {
            last.fault.get_or_insert(Error::damaged(cause));
        }
        Ok(())
    }

    /// Where members lie apart, what is gone can belong to any sample.
    fn doubt_scattered(&mut self, cause: &str) {
        if !self.is_scattered {
            return;
        }
        let fields = self.fields.values().map(|field| &field.name).collect::<HashSet<_>>().len();
        let fault = Error::damaged(format!("this sample may have lost members, as {cause}"));
        for sample in self.found.iter_mut().filter(|sample| sample.members.len() < fields) {
            sample.fault.get_or_insert_with(|| fault.clone());
        }
    }

    /// Drops what a fault that ends the walk leaves in doubt. Gives where that starts, and the fault to report.
    pub(super) fn break_off(&mut self, fault: Error) -> (u64, Error) {
        if fault.splits_earlier() {
            return (self.found.drain(..).next().map_or(self.walker.offset, |sample| sample.start), fault);
        }
        // Only the header after it shows that a sample is whole.
        let (offset, own) = self.found.pop_back().map_or((0, None), |sample| (sample.start, sample.fault));
        self.doubt_scattered(fault.cause());
        let own = own.filter(|own| own.kind() == fault.kind() && !fault.is_garbling());
        (offset, own.unwrap_or(fault).doubting_earlier())
    }
}
