//! The marker segments before the scan. Anything unusual gives `None`.

use super::idct::{Block, place};

/// For each coefficient in the order of the stream, its place in a block.
pub(super) const ZIGZAG: [u8; 64] = {
    let (mut order, mut next, mut diagonal) = ([0; 64], 0, 0);
    while diagonal < 15 {
        let mut step = 0;
        while step <= diagonal {
            let (row, column) =
                if diagonal % 2 == 1 { (step, diagonal - step) } else { (diagonal - step, step) };
            if row < 8 && column < 8 {
                order[next] = place(row, column) as u8;
                next += 1;
            }
            step += 1;
        }
        diagonal += 1;
    }
    order
};

/// In an MCU, by the standard.
const MOST_BLOCKS: usize = 10;

pub(crate) struct Frame<'a> {
    /// Height and width.
    pub size: [usize; 2],
    /// The most blocks that a component has in an MCU, down and across.
    pub sampling: [usize; 2],
    /// Y, or Y, Cb and Cr.
    pub components: Vec<Component<'a>>,
    /// In MCUs, or 0.
    pub restart_interval: usize,
    /// From the scan's first byte to the end of the file.
    pub scan: &'a [u8],
}

pub(crate) struct Component<'a> {
    /// Its blocks in an MCU, down and across: 1 or 2.
    pub sampling: [usize; 2],
    pub quantiser: Block,
    /// Each as stored: 16 counts, then the symbols.
    pub dc: &'a [u8],
    pub ac: &'a [u8],
}

#[derive(Default)]
struct Tables<'a> {
    quantisers: [Option<&'a [u8; 64]>; 4],
    huffman: [[Option<&'a [u8]>; 4]; 2],
}

impl<'a> Frame<'a> {
    pub fn read(file: &'a [u8]) -> Option<Self> {
        let (mut rest, mut tables) = (file.strip_prefix(b"\xff\xd8")?, Tables::default());
        let (mut frame, mut restart_interval) = (None, 0);
        loop {
            let &[0xff, marker, high, low] = rest.first_chunk()? else { return None };
            let segment;
            (segment, rest) = rest[4..].split_at_checked(number(high, low).checked_sub(2)?)?;
            match (marker, segment) {
                (0xc0 | 0xc1, _) if frame.is_none() => frame = Some(segment),
                (0xc4, _) => tables.read_huffman(segment)?,
                (0xdb, _) => tables.read_quantisers(segment)?,
                (0xdd, &[high, low]) => restart_interval = number(high, low),
                (0xda, _) => return Self::of(frame?, segment, &tables, restart_interval, rest),
                // Colours other than YCbCr.
                (0xee, [b'A', b'd', b'o', b'b', b'e', ..]) if segment.get(11) != Some(&1) => return None,
                (0xe0..=0xef | 0xfe, _) => {}
                _ => return None,
            }
        }
    }

    fn of(
        frame: &[u8],
        header: &[u8],
        tables: &Tables<'a>,
        restart_interval: usize,
        scan: &'a [u8],
    ) -> Option<Self> {
        let &[8, h1, h0, w1, w0, count, ref framed @ ..] = frame else { return None };
        let &[scanned_count, ref scanned @ .., 0, 63, 0] = header else { return None };
        let ((framed, []), (scanned, [])) = (framed.as_chunks::<3>(), scanned.as_chunks::<2>()) else {
            return None;
        };
        match *framed {
            [_] => {}
            [[y, ..], [cb, ..], [cr, ..]] if [y, cb, cr] != *b"RGB" && y != cb && y != cr && cb != cr => {}
            _ => return None,
        }
        let size = [number(h1, h0), number(w1, w0)];
        // libjpeg upsamples narrower images in another way.
        if [count.into(), scanned_count.into(), scanned.len()] != [framed.len(); 3]
            || size[0] == 0
            || size[1] < 5
        {
            return None;
        }
        let component = |(&[id, factors, quantiser], &[scanned_id, huffman]): (&[u8; 3], &[u8; 2])| {
            let stored = (*tables.quantisers.get(usize::from(quantiser))?).filter(|_| id == scanned_id)?;
            let mut quantiser = [0; 64];
            ZIGZAG.iter().zip(stored).for_each(|(&at, &step)| quantiser[usize::from(at)] = step.into());
            let table = |class: usize, number: u8| *tables.huffman[class].get(usize::from(number))?;
            let sampling =
                matches!(factors, 0x11 | 0x12 | 0x21 | 0x22).then_some([factors & 15, factors >> 4])?;
            // A lone component is not interleaved.
            let sampling = if count == 1 { [1, 1] } else { sampling.map(usize::from) };
            Some(Component { sampling, quantiser, dc: table(0, huffman >> 4)?, ac: table(1, huffman & 15)? })
        };
        let components: Vec<_> = framed.iter().zip(scanned).map(component).collect::<Option<_>>()?;
        let sampling = [0, 1].map(|axis| components.iter().fold(1, |most, it| it.sampling[axis].max(most)));
        let blocks: usize = components.iter().map(|it| it.sampling[0] * it.sampling[1]).sum();
        (blocks <= MOST_BLOCKS).then_some(Self { size, sampling, components, restart_interval, scan })
    }

    /// Down and across.
    pub fn mcus(&self) -> [usize; 2] {
        [0, 1].map(|axis| self.size[axis].div_ceil(8 * self.sampling[axis]))
    }
}

impl<'a> Tables<'a> {
    fn read_quantisers(&mut self, mut segment: &'a [u8]) -> Option<()> {
        while let [number, rest @ ..] = segment {
            let table;
            (table, segment) = rest.split_first_chunk()?;
            *self.quantisers.get_mut(usize::from(*number))? = Some(table);
        }
        Some(())
    }

    fn read_huffman(&mut self, mut segment: &'a [u8]) -> Option<()> {
        while let [kind, rest @ ..] = segment {
            let symbols: usize = rest.get(..16)?.iter().map(|&count| usize::from(count)).sum();
            // Also in a table that no scan uses, more codes than there are bits for are damage.
            let taken: usize = (0..16).map(|len| usize::from(rest[len]) << (15 - len)).sum();
            let table;
            (table, segment) =
                rest.split_at_checked(16 + symbols).filter(|_| symbols <= 256 && taken < 1 << 16)?;
            *self.huffman.get_mut(usize::from(kind >> 4))?.get_mut(usize::from(kind & 15))? = Some(table);
        }
        Some(())
    }
}

fn number(high: u8, low: u8) -> usize {
    u16::from_be_bytes([high, low]).into()
}
