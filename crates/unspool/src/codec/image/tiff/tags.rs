//! The tags of a page of a TIFF or BigTIFF. Only those that are asked for are read, so a wrong one does no harm.

#[derive(Clone, Copy)]
pub(super) enum Tag {
    ImageWidth = 256,
    ImageLength = 257,
    BitsPerSample = 258,
    Compression = 259,
    Photometric = 262,
    FillOrder = 266,
    ImageDescription = 270,
    StripOffsets = 273,
    SamplesPerPixel = 277,
    RowsPerStrip = 278,
    StripByteCounts = 279,
    PlanarConfiguration = 284,
    T4Options = 292,
    Predictor = 317,
    ColorMap = 320,
    TileWidth = 322,
    TileLength = 323,
    TileOffsets = 324,
    TileByteCounts = 325,
    InkSet = 332,
    ExtraSamples = 338,
    SampleFormat = 339,
    JpegTables = 347,
    ImageDepth = 32997,
    GdalNoData = 42113,
}

#[derive(Clone, Copy)]
pub(super) struct Tags<'a> {
    file: &'a [u8],
    entries: &'a [u8],
    /// Where the next page is, or 0.
    next: usize,
    /// The bytes of an offset or a count.
    word: usize,
    pub big_endian: bool,
}

/// The values of one tag, which are text or unsigned integers.
#[derive(Clone, Copy)]
pub(super) struct Values<'a> {
    pub bytes: &'a [u8],
    size: usize,
    big_endian: bool,
}

fn number(bytes: &[u8], big_endian: bool) -> usize {
    let digit = |number: usize, byte: &u8| number << 8 | usize::from(*byte);
    if big_endian { bytes.iter().fold(0, digit) } else { bytes.iter().rfold(0, digit) }
}

impl<'a> Tags<'a> {
    /// Those of the first page.
    pub fn read(file: &'a [u8]) -> Option<Self> {
        let big_endian = file.first() == Some(&b'M');
        let word = if number(file.get(2..4)?, big_endian) == 43 { 8 } else { 4 };
        let next = number(file.get(word..2 * word)?, big_endian);
        Self { file, entries: &[], next, word, big_endian }.of_next_page()
    }

    pub fn is_last_page(&self) -> bool {
        self.next == 0
    }

    pub fn of_next_page(&self) -> Option<Self> {
        let Self { word, big_endian, .. } = *self;
        let page = self.file.get(self.next..).filter(|_| !self.is_last_page())?;
        let (count, rest) = page.split_at_checked(if word == 8 { 8 } else { 2 })?;
        let (entries, rest) = rest.split_at_checked(number(count, big_endian).checked_mul(4 + 2 * word)?)?;
        Some(Self { entries, next: rest.get(..word).map_or(0, |it| number(it, big_endian)), ..*self })
    }

    /// Empty if the tag is absent, and `None` if it is damaged.
    pub fn values(&self, tag: Tag) -> Option<Values<'a>> {
        let Self { file, word, big_endian, .. } = *self;
        let mut entries = self.entries.chunks_exact(4 + 2 * word);
        let Some(entry) = entries.find(|entry| number(&entry[..2], big_endian) == tag as usize) else {
            return Some(Values { bytes: &[], size: 1, big_endian });
        };
        let size = match number(&entry[2..4], big_endian) {
            1 | 2 | 6 | 7 => 1,
            3 | 8 => 2,
            4 | 9 => 4,
            16 | 17 => 8,
            _ => return None,
        };
        let (count, value) = entry[4..].split_at(word);
        let len = number(count, big_endian).checked_mul(size)?;
        let bytes = value.get(..len).or_else(|| file.get(number(value, big_endian)..)?.get(..len))?;
        Some(Values { bytes, size, big_endian })
    }

    /// The tag's first value, and `None` if it is damaged.
    pub fn first_or(&self, tag: Tag, default: usize) -> Option<usize> {
        Some(self.values(tag)?.get(0).unwrap_or(default))
    }
}

impl Values<'_> {
    pub fn len(self) -> usize {
        self.bytes.len() / self.size
    }

    pub fn get(self, index: usize) -> Option<usize> {
        self.bytes.chunks_exact(self.size).nth(index).map(|bytes| number(bytes, self.big_endian))
    }

    pub fn iter(self) -> impl Iterator<Item = usize> {
        self.bytes.chunks_exact(self.size).map(move |bytes| number(bytes, self.big_endian))
    }
}
