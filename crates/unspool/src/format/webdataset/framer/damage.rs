//! Which samples an error of the archive may have cost members, so that none is delivered in half.
//!
//! A [`Gap`] is what the walk stepped over after a damaged header or zeros. Who lost a member to it:
//!
//! | The damaged header | Samples that get the error |
//! |---|---|
//! | Tells nothing, or more than it is damaged | Those on both sides |
//! | Only described the next member | That member's |
//! | Is repaired by a known extension | That of its key, and a neighbour that it fits too |
//! | Fits a neighbour, by its key or by its checksum | That one, or both if it fits both |
//! | Fits neither | That of its key, and each neighbour that never shows such a field |
//!
//! Where members lie apart, every sample that lacks a field gets it too.

use std::collections::HashSet;
use std::sync::Arc;

use super::{Sample, TarFramer};
use crate::error::Error;
use crate::format::webdataset::members::{field_name, name_as_text, split};
use crate::io::tar::{Entry, Gap};

/// A name of this length may have been cut to fit its header.
const FULL_NAME: usize = 99;

/// A sample that has lost a field, unless a later member brings it.
struct Suspect<'a> {
    key: &'a [u8],
    start: u64,
    lost: Arc<str>,
}

pub(super) fn unreachable_link(entry: &Entry) -> Error {
    let (name, target) = (name_as_text(&entry.name), name_as_text(entry.link.as_deref().unwrap_or_default()));
    Error::format(format!("the member {name:?} is a hard link to {target:?}, whose data is out of reach"))
        .remedy("Make the archive with `tar --hard-dereference`, or read it from an uncompressed file")
}

impl TarFramer {
    /// Gives the error to the sample that lost a member, or to all that may have. `next` follows the gap.
    pub(super) fn blame(&mut self, gap: &Gap, next: Option<&Entry>) {
        self.damage.get_or_insert_with(|| gap.error.clone());
        self.ends_in_gap = next.is_none();
        match next {
            _ if !gap.is_local => self.blame_both_sides(gap),
            Some(entry) if gap.is_extension() => match split(&entry.name) {
                Some((key, _)) if entry.name.len() < FULL_NAME => self.fail_sample(key, gap),
                _ => self.blame_both_sides(gap),
            },
            _ => self.blame_by_name(gap, next),
        }
    }

    fn blame_both_sides(&mut self, gap: &Gap) {
        self.blamed_next = Some(gap.error.clone());
        let before = if self.found.is_empty() { gap.name() } else { self.last_key.clone() };
        self.fail_sample(&before, gap);
        if !gap.is_local && !self.is_scattered {
            // An end mark may have been among what is gone, so keys can come again.
            self.joined_at = self.count();
        }
    }

    fn blame_by_name(&mut self, gap: &Gap, next: Option<&Entry>) {
        let (name, last_key) = (gap.name(), self.last_key.clone());
        let (own, after) = (split(&name), next.and_then(|entry| split(&entry.name)));
        // The field that a neighbour would have lost. A checksum is a mere sum, so a wrong key can repair it too.
        let lost_by = |key: &[u8]| {
            let fits = own.is_some_and(|(own, _)| own == key) || gap.is_mended_by(&[key, b"."].concat());
            name.get(key.len() + 1..).filter(|_| fits).map(field_name)
        };
        let earlier = lost_by(&last_key).filter(|lost| self.last_lacks(lost)).map(|_| &last_key[..]);
        let later = next.zip(after).and_then(|(entry, (key, extension))| {
            let lost = lost_by(key).filter(|lost| *lost != field_name(extension))?;
            Some(Suspect { key, start: entry.start, lost })
        });
        match (earlier, later, own) {
            (earlier, later, Some((key, _))) if self.has_misspelt_extension(gap, key) => {
                if let Some(earlier) = earlier.filter(|it| after.is_none_or(|(after, _)| after != *it)) {
                    self.fail_sample(earlier, gap);
                }
                self.fail_sample(key, gap);
                if let Some(later) = later.filter(|it| it.key != key) {
                    self.suspect(later, gap);
                }
            }
            (Some(earlier), later, _) => {
                self.fail_sample(earlier, gap);
                if let Some(later) = later.filter(|it| it.key != earlier) {
                    self.suspect(later, gap);
                }
            }
            (None, Some(later), _) => self.fail_sample(later.key, gap),
            (None, None, Some((key, extension))) => {
                self.blame_unclaimed(key, field_name(extension), gap, next)
            }
            (None, None, None) => self.blame_both_sides(gap),
        }
    }

    /// Whether a known extension repairs the header, so that its key may well be right.
    fn has_misspelt_extension(&self, gap: &Gap, key: &[u8]) -> bool {
        self.fields.keys().any(|known| gap.is_mended_by(&[key, b".", known, b"\0"].concat()))
    }

    fn last_lacks(&self, field: &str) -> bool {
        self.found.back().is_some_and(|sample| sample.member(field).is_none())
    }

    /// For a member that no neighbour claims. Its key may be the damaged part, and so spell another sample's.
    fn blame_unclaimed(&mut self, key: &[u8], lost: Arc<str>, gap: &Gap, next: Option<&Entry>) {
        if self.last_lacks(&lost) {
            self.suspect(Suspect { key: &self.last_key.clone(), start: gap.start, lost: lost.clone() }, gap);
        }
        let has_it = |&number: &usize| {
            number < self.delivered || self.found[number - self.delivered].member(&lost).is_some()
        };
        if let Some(namesake) = self.numbers.get(key).copied().filter(has_it) {
            // That sample lacks nothing, so the loss gets a record of its own, and the key goes back.
            self.start_sample(key, gap.start);
            self.fail_sample(key, gap);
            self.numbers.insert(key.into(), namesake);
        } else {
            self.fail_sample(key, gap);
            self.unverified_names.insert((key.to_vec(), lost.clone()));
        }
        if let Some(entry) = next
            && let Some((later, _)) = split(&entry.name)
            && later != key
            && !self.numbers.contains_key(later)
        {
            self.suspect(Suspect { key: later, start: entry.start, lost }, gap);
        }
    }

    /// Whether this member shows that a damaged name only seemed to have its key.
    pub(super) fn was_misnamed(&mut self, key: &[u8], extension: &[u8], number: usize) -> bool {
        !self.unverified_names.is_empty()
            && self.unverified_names.remove(&(key.to_vec(), field_name(extension)))
            && (number < self.delivered || self.found[number - self.delivered].members.is_empty())
    }

    fn fail_sample(&mut self, key: &[u8], gap: &Gap) {
        let sample = self.undelivered(key, gap.start);
        sample.cleared_by = None;
        sample.error.get_or_insert_with(|| gap.error.clone());
    }

    fn suspect(&mut self, Suspect { key, start, lost }: Suspect<'_>, gap: &Gap) {
        let sample = self.undelivered(key, start);
        sample.cleared_by = sample.error.is_none().then_some(lost);
        sample.error.get_or_insert_with(|| gap.error.clone());
    }

    /// The sample with this key, or else a new one at `start`.
    fn undelivered(&mut self, key: &[u8], start: u64) -> &mut Sample {
        if self.numbers.get(key).is_none_or(|&number| number < self.delivered) {
            self.start_sample(key, start);
        }
        &mut self.found[self.numbers[key] - self.delivered]
    }

    /// Where members lie apart, what is gone can belong to any sample.
    pub(super) fn fail_incomplete_samples(&mut self, cause: &str) {
        if !self.is_scattered {
            return;
        }
        let fields = self.fields.values().map(|field| &field.name).collect::<HashSet<_>>().len();
        let error = Error::damaged(format!("this sample may have lost members, as {cause}"));
        for sample in self.found.iter_mut().filter(|sample| sample.members.len() < fields) {
            sample.error.get_or_insert_with(|| error.clone());
        }
    }

    /// Drops what an error that ends the walk may have cut short. Gives where that starts, and the error to report.
    pub(super) fn abort(&mut self, error: Error) -> (u64, Error) {
        if error.is_earlier_incomplete() {
            return (self.found.drain(..).next().map_or(self.walker.offset, |sample| sample.start), error);
        }
        // Only the header after it shows that a sample is whole.
        let (offset, own) = self.found.pop_back().map_or((0, None), |sample| (sample.start, sample.error));
        self.fail_incomplete_samples(error.cause());
        let own = own.filter(|own| own.kind() == error.kind() && !error.is_earlier_unchecked());
        (offset, own.unwrap_or(error).note_if_earlier_unchecked())
    }
}
