use std::collections::HashSet;

use super::*;
use crate::access::Span;

fn random_blocks(random: &mut fastrand::Rng) -> (Vec<Span>, u64) {
    let (mut blocks, mut len, largest) = (Vec::new(), 0, 1 << random.u32(10..27));
    for _ in 0..random.usize(0..80) {
        let start = len;
        len += random.u64(1..40);
        blocks.push(Span { positions: start..len, size: random.u64(1..largest), splits: random.bool() });
    }
    (blocks, len)
}

fn order(sampler: &dyn Sampler, len: u64) -> Vec<u64> {
    (0..len).map(|position| sampler.at(position)).collect()
}

#[test]
fn the_block_shuffle_has_every_record_once() {
    let mut random = fastrand::Rng::with_seed(1);
    for key in 0..200 {
        let ((blocks, len), lanes) = (random_blocks(&mut random), random.u64(1..12));
        let mut order = order(&BlockSampler::shuffled(&blocks, lanes, key, Windowing::Stratified), len);
        order.sort_unstable();
        assert!(order.into_iter().eq(0..len));
    }
}

#[test]
fn unshuffled_blocks_keep_the_stored_order() {
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..50 {
        let (blocks, len) = random_blocks(&mut random);
        assert_eq!(order(&BlockSampler::in_order(&blocks), len), order(&Sequential, len));
    }
}

#[test]
fn a_lane_goes_through_its_own_windows_once_and_in_turn() {
    let mut random = fastrand::Rng::with_seed(3);
    for key in 0..100 {
        let ((blocks, len), lanes) = (random_blocks(&mut random), random.u64(1..6));
        let (sampler, mut seen) =
            (BlockSampler::shuffled(&blocks, lanes, key, Windowing::Stratified), HashSet::new());
        for lane in 0..lanes {
            let positions: Vec<u64> = (lane..len).step_by(lanes as usize).collect();
            for run in positions.chunk_by(|&a, &b| sampler.window_of(a) == sampler.window_of(b)) {
                let window = sampler.window(sampler.window_of(run[0]));
                assert!(seen.insert(window.number));
                assert_eq!((window.len(), window.last_position), (run.len() as u64, run[run.len() - 1]));
                for &position in run {
                    let (block, stored) = sampler.locate(&window, position);
                    assert!(sampler.blocks(window.number)[block].positions.contains(&stored));
                }
            }
        }
    }
}

#[test]
fn the_key_changes_the_blocks_of_a_window_and_their_order() {
    let blocks: Vec<_> = (0..400)
        .map(|nth| Span { positions: 10 * nth..10 * nth + 10, size: 1 << 20, splits: false })
        .collect();
    let [first, second] =
        [1, 2].map(|key| order(&BlockSampler::shuffled(&blocks, 1, key, Windowing::Stratified), 500));
    let common = first.iter().filter(|record| second.contains(record)).count();
    assert!(common < 200, "{common} of 500, where 62 are expected");
    assert!(first.windows(2).filter(|pair| pair[0] / 10 == pair[1] / 10).count() < 25);
}

#[test]
fn windows_of_large_blocks_are_equal_if_those_split() {
    let blocks: Vec<_> = (0..67)
        .map(|nth| Span { positions: 1000 * nth..1000 * nth + 1000, size: 16 << 20, splits: true })
        .collect();
    let lens = |windowing, count| {
        let sampler = BlockSampler::shuffled(&blocks, 8, 0, windowing);
        (0..count).map(|number| sampler.window(number).len()).collect::<Vec<_>>()
    };
    assert!(lens(Windowing::Stratified, 24).iter().all(|len| len.abs_diff(67_000 / 24) <= 2));
    assert_eq!(lens(Windowing::Permuted, 2), [5000, 3375]);
}
