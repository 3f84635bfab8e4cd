"""200 epochs hold no more memory, threads or files than the first few."""

import pytest

import unspool
from helpers import MIB, run_capped
from layouts import filler
from pictures import draw, jpeg, png

EPOCHS = """
    import gc, json

    def held():
        gc.collect()
        resident = int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize()
        return resident, sys.getallocatedblocks()

    def handles():
        return len(os.listdir("/proc/self/task")), len(os.listdir("/proc/self/fd"))

    def settled(usual):
        # The threads of a dropped iterator end by themselves.
        deadline = time.monotonic() + 10
        while handles() != usual and time.monotonic() < deadline:
            time.sleep(0.01)
        return handles()

    def opened(fields=None):
        return unspool.open(sys.argv[1], fields, threads=3, memory="256KiB")

    bare = handles()
    {setup}
    memory = []
    for epoch in range(200):
        {epoch}
        if epoch % 20 == 19:
            memory.append(held())
    during = handles()
    ds = loader = None
    print(json.dumps([memory, bare, during, settled(bare)]))
"""
CROP = "{'jpg': unspool.image(size=(16, 16), fit='random_crop', flip=True), 'png': 'png'}"
WHOLE = "assert sum(len(batch['id']) for batch in {}) == 64"
LOADER = "loader = unspool.Loader(opened(), 8, {})"
CASES = {
    "records": ("tfrecord", "ds = opened()", "assert len(list(ds)) == 64"),
    "opened anew": ("tar", "pass", WHOLE.format("opened().batches(8)")),
    "gzip": ("tfrecord.gz", "ds = opened()", WHOLE.format("ds.batches(8)")),
    "parquet": ("parquet", "ds = opened()", WHOLE.format("ds.batches(8)")),
    "abandoned": ("tfrecord.gz", "ds = opened()", "next(iter(ds.batches(2)))"),
    "full shuffle": ("tfrecord", LOADER.format("shuffle='full'"), WHOLE.format("loader")),
    "block shuffle": ("tfrecord.gz", LOADER.format("shuffle='block'"), WHOLE.format("loader")),
    "abandoned loader": (
        "tar",
        LOADER.format("transform=lambda batch, rng: batch"),
        "loader.set_epoch(epoch); next(iter(loader))",
    ),
    "images": (
        "images",
        f"loader = unspool.Loader(opened({CROP}), 4)",
        "assert len(list(loader)) == 4",
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_200_epochs(tmp_path, case):
    ending, setup, epoch = CASES[case]
    if ending == "images":
        photos = ({"jpg": jpeg(64, 64, seed=n), "png": png(draw(64, 64))} for n in range(16))
        unspool.write(tmp_path / "%d.tar", photos, shard_records=8)
    else:
        records = ({"id": n, "text": filler(n, 8000)} for n in range(64))
        unspool.write(tmp_path / f"%d.{ending}", records, shard_records=16)
    code = EPOCHS.format(setup=setup, epoch=epoch)
    memory, bare, during, after = run_capped(code, tmp_path, memory=1024 * MIB)
    assert after == bare
    assert during[0] < bare[0] + 20 and during[1] < bare[1] + 20
    # An allocator's holdings wander, but a leak also raises their least.
    (resident, objects), (resident_later, objects_later) = (
        map(min, zip(*part, strict=True)) for part in (memory[1:4], memory[-3:])
    )
    # At least 100 epochs lie between, in which one leaked batch in each would be over 6 MiB.
    assert resident_later - resident < 3 * MIB
    # Python's caches still fill a little, but by less than one object for each batch.
    assert objects_later - objects < 400


@pytest.mark.parametrize("ending", ["parquet", "tfrecord.gz"])
def test_cached_blocks_hold_no_files_open_and_notice_changes(tmp_path, ending):
    unspool.write(tmp_path / f"%03d.{ending}", ({"id": n} for n in range(1200)), shard_records=3)
    code = """
        import glob, json

        data, before = unspool.open(sys.argv[1]).indexed(), len(os.listdir("/proc/self/fd"))
        for n in [*range(1, 1200, 3)] * 8:
            assert data[n]["id"] == n
        held = len(os.listdir("/proc/self/fd")) - before
        os.utime(max(glob.glob(sys.argv[1] + "/[0-9]*." + sys.argv[2])), (1, 1))
        data[1195]
        try:
            print(json.dumps([held, str(data[1198])]))
        except OSError as error:
            print(json.dumps([held, str(error)]))
    """
    held, outcome = run_capped(code, tmp_path, ending, memory=1024 * MIB)
    assert held < 300 and "has changed" in outcome
