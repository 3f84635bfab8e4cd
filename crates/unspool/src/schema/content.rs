//! What the bytes values of a field seem to hold.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

use super::saved::SavedGuess;
use super::{Channels, DType, Declaration, Dim, Encoding, Image};

/// What one value holds, or what several of one encoding have in common.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(into = "SavedGuess", try_from = "SavedGuess")]
pub(crate) struct ContentGuess {
    pub encoding: Encoding,
    pub dtype: DType,
    pub dims: Vec<Dim>,
    /// The stored fields that give the dimensions, if any do.
    pub siblings: Vec<String>,
    /// A JPEG marks a field of photographs, which are wanted as RGB.
    pub is_photo: bool,
    /// Whether RGB would lose depth, bands or alpha of an image.
    pub exceeds_rgb: bool,
}

impl ContentGuess {
    /// What reads such values in the shape `dims`.
    pub(super) fn declaration(&self, dims: impl IntoIterator<Item = Dim>) -> Declaration {
        let encoding = Some(self.encoding).filter(|it| *it != Encoding::Text);
        Declaration { encoding, ..Declaration::tensor().dtype(self.dtype).shape(dims) }
    }

    /// Whether it is of arrays with no elements, whose dtype says nothing: `np.array([])` has float64.
    fn is_empty(&self) -> bool {
        self.dims.contains(&Dim::Fixed(0))
    }

    /// Whether they are empty from their first dimension on, so that the others say nothing either.
    fn has_no_rows(&self) -> bool {
        self.dims.first() == Some(&Dim::Fixed(0))
    }

    /// Gives the one that is empty what the other shows.
    fn fill_in(&mut self, other: &mut Self) {
        let weight =
            |it: &Self| (!it.is_empty(), !it.has_no_rows(), it.has_no_rows().then_some(it.dims.len()));
        let (empty, telling) = match weight(self).cmp(&weight(other)) {
            Ordering::Less => (self, other),
            Ordering::Greater => (other, self),
            Ordering::Equal if self.is_empty() => {
                other.dtype = self.dtype;
                return;
            }
            Ordering::Equal => return,
        };
        empty.dtype = telling.dtype;
        if empty.has_no_rows() && !telling.dims.is_empty() {
            empty.dims.splice(1.., telling.dims[1..].iter().cloned());
        }
    }
}

/// The guesses at all values of a field.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct ContentSurvey {
    /// Values that are not empty.
    pub(super) values: u64,
    /// One for each encoding.
    pub(super) tallies: Vec<GuessCount>,
    /// What the name of the field says, for when no value shows anything.
    pub(super) named: Option<ContentGuess>,
    /// Whether all its images have a palette, if that was looked at.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub has_palettes: Option<bool>,
}

/// The values that seem to have one encoding.
#[derive(Clone, Debug, Deserialize)]
pub(super) struct GuessCount {
    pub guess: ContentGuess,
    pub count: u64,
    /// Whether the values have a dtype and a rank in common.
    pub agree: bool,
}

impl ContentSurvey {
    pub fn count(&mut self, values: u64) {
        self.values += values;
    }

    pub fn note(&mut self, guess: ContentGuess) {
        self.add(GuessCount { guess, count: 1, agree: true });
    }

    pub fn otherwise(&mut self, named: ContentGuess) {
        self.named = Some(named);
    }

    pub fn merge(&mut self, later: &Self) {
        self.named = self.named.take().or_else(|| later.named.clone());
        self.values += later.values;
        self.has_palettes = self.has_palettes.into_iter().chain(later.has_palettes).min();
        later.tallies.iter().for_each(|tally| self.add(tally.clone()));
    }

    fn add(&mut self, mut new: GuessCount) {
        let alike = |known: &&mut GuessCount| {
            known.guess.encoding == new.guess.encoding && known.guess.siblings == new.guess.siblings
        };
        let Some(GuessCount { guess, count, agree }) = self.tallies.iter_mut().find(alike) else {
            return self.tallies.push(new);
        };
        *count += new.count;
        guess.fill_in(&mut new.guess);
        // An array that differs from the first is better an error than all of them bytes.
        let is_array = guess.encoding == Encoding::Npy;
        *agree &= is_array || (new.agree && guess.dims.len() == new.guess.dims.len());
        guess.is_photo |= new.guess.is_photo;
        guess.exceeds_rgb |= new.guess.exceeds_rgb;
        match guess.encoding {
            _ if guess.dtype == new.guess.dtype || is_array => {}
            Encoding::Image(_) => guess.dtype = guess.dtype.holding(new.guess.dtype),
            _ => *agree = false,
        }
        guess
            .dims
            .iter_mut()
            .zip(&new.guess.dims)
            .filter(|(dim, other)| dim != other)
            .for_each(|(dim, _)| *dim = Dim::Any);
    }

    /// What the values of this encoding have in common, however few they are.
    pub fn of(&self, encoding: &Encoding) -> Option<&ContentGuess> {
        self.tallies
            .iter()
            .find(|tally| tally.agree && tally.guess.encoding.name() == encoding.name())
            .map(|tally| &tally.guess)
    }

    /// The same for an `Image` of Hugging Face, which gives the indices of a palette, and may hold only paths.
    pub fn stated_image(&self) -> Option<Declaration> {
        let as_stored = || Declaration::image(Image::AS_STORED).dtype(DType::UInt8).shape(vec![Dim::Any; 3]);
        match self.declaration() {
            Some(_) if self.has_palettes == Some(true) => {
                Some(Declaration::image(Image::AS_STORED.channels(Channels::Indices)))
            }
            found => found.or_else(|| (self.values == 0).then(as_stored)),
        }
    }

    /// How to read one value, if at least half of them hold the same. The others are then damage.
    pub fn declaration(&self) -> Option<Declaration> {
        // An image file wins a tie: its whole header is less likely to be chance than its length.
        let guess = match self
            .tallies
            .iter()
            .max_by_key(|tally| (tally.count, tally.guess.siblings.is_empty(), &tally.guess.siblings))
        {
            Some(tally) => Some(&tally.guess).filter(|_| tally.agree && 2 * tally.count >= self.values)?,
            None => self.named.as_ref().filter(|_| self.values == 0)?,
        };
        // The first indexes tell only the dtype.
        if guess.is_photo && !guess.exceeds_rgb && guess.dtype == DType::UInt8 {
            return Some(Declaration::image(Image::default().channels(Channels::Count(3))));
        }
        let dim = |(axis, dim): (usize, &Dim)| match guess.siblings.get(axis) {
            Some(name) if *dim == Dim::Any => Dim::Field(name.clone()),
            _ => dim.clone(),
        };
        Some(guess.declaration(guess.dims.iter().enumerate().map(dim)))
    }
}
