//! Small records from all over plain files, read straight into one block. It is the usual work of a full shuffle.

use super::RecordReader;
use crate::buffer::Buffer;
use crate::record::{Block, Bytes, GATHERED_BELOW, RecordLayout, Run};

impl RecordReader {
    /// The records by file and number, in this order. `None` if many are neighbours, which are better read together, or
    /// if anything is unusual: [`fetch`](Self::fetch) then finds out what.
    pub(super) fn scattered(&self, places: &[(usize, u64)]) -> Option<Run> {
        let mut order: Vec<usize> = (0..places.len()).collect();
        order.sort_unstable_by_key(|&nth| places[nth]);
        let follows = |pair: &&[usize]| places[pair[1]] == (places[pair[0]].0, places[pair[0]].1 + 1);
        if !self.files.format.has_plain_records()
            || 4 * order.windows(2).filter(follows).count() + 1 >= places.len()
        {
            return None;
        }
        let (mut bounds, mut origins) = (vec![0], Vec::with_capacity(places.len()));
        for &(file, record) in places {
            let index = self.index(file);
            let own = (index.is_direct() && !index.is_lost(record) && index.check_whole(None).is_ok())
                .then(|| self.bounds(file, record..record + 1).ok())??;
            self.files.limits.check_record(own[1] - own[0]).ok()?;
            bounds.push(bounds[origins.len()] + own[1] - own[0]);
            origins.push((self.opened(file).clone(), record, own[0]));
        }
        let size =
            Some(bounds[places.len()] as usize).filter(|&size| size <= GATHERED_BELOW * places.len())?;
        let mut bytes = Buffer::with_capacity(size);
        let room = bytes.append::<u8>(size);
        for of_one_file in order.chunk_by(|&one, &next| places[one].0 == places[next].0) {
            let file = places[of_one_file[0]].0;
            let data = self.data(file).ok()?;
            for &nth in of_one_file {
                data.read_at(&mut room[bounds[nth] as usize..bounds[nth + 1] as usize], origins[nth].2)
                    .ok()?;
            }
            self.check_unchanged(file).ok()?;
        }
        let (file, bytes, layout) =
            (origins[0].0.clone(), Bytes::Loaded(bytes), RecordLayout::Gathered(origins));
        Some(Run::whole(Block { file, first_record: 0, bounds, bytes, density: 1.0, layout }))
    }
}
