"""MDS and files of tokens in a bucket and on a web server."""

import pytest

import unspool
from token_files import datatrove, flat, llm_c, mds_folder, megatron, shuffled, tokens

DOCS = [[n + 1] * 1000 for n in range(1500)]


@pytest.fixture(params=["s3", "web"])
def server(request, s3, web):
    return {"s3": s3, "web": web}[request.param]


def opened(server, name, **options):
    dataset = unspool.open(
        f"{server.base}/{name}", storage=getattr(server, "storage", None), **options
    )
    server.sent = 0
    return dataset


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a", {}),
        ("b.ds", {}),
        ("c.bin", {"length": 1000}),
        ("d.bin", {"length": 1000, "dtype": "uint16"}),
    ],
)
def test_a_shuffle_of_tokens_takes_no_pass(server, folder, name, options):
    megatron(folder / "a", DOCS)
    datatrove(folder / "b.ds", DOCS)
    (folder / "c.bin").write_bytes(llm_c(DOCS))
    (folder / "d.bin").write_bytes(flat(DOCS, "uint16"))
    dataset, size = opened(server, name, options=options), (folder / "d.bin").stat().st_size
    assert dataset.indexed()[700]["tokens"].tolist() == DOCS[700]
    assert server.sent < size / 10
    assert sorted(shuffled(dataset, "tokens")) == DOCS
    assert server.sent < 1.2 * size


@pytest.mark.parametrize("hashed", [False, True])
def test_a_shuffle_of_mds_fetches_each_shard_once(server, folder, hashed):
    size = sum(
        it.stat().st_size for it in mds_folder(folder, [30_000] * 3, hashed=hashed).iterdir()
    )
    dataset = opened(server, "")
    assert len(dataset.indexed()) == 90_000 and server.sent < size / 10
    batches = unspool.Loader(dataset, 4096, last="keep")
    assert sorted(n for batch in batches for n in batch["id"].tolist()) == list(range(90_000))
    assert server.sent < 1.3 * size


def test_a_state_holds_wherever_the_shards_lie(s3, folder):
    mds_folder(folder)
    local, remote = unspool.open(folder), opened(s3, "")
    assert shuffled(local, "id", shuffle="block") == shuffled(remote, "id", shuffle="block")
    unspool.Loader(remote, 4).load_state_dict(unspool.Loader(local, 4).state_dict())


def test_megatron_is_written_to_a_bucket(s3, folder):
    unspool.write(f"{s3.base}/a.idx", [{"tokens": doc} for doc in DOCS[:3]], storage=s3.storage)
    assert tokens(unspool.open(folder / "a")) == DOCS[:3]
