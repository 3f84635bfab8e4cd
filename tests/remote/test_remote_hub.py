"""The Hub's tokens and rate limits."""

import json
import os
import threading
from pathlib import Path

import pytest

import unspool
from helpers import ids, read_ids
from remote import write_records


def sent_token(hub, **storage):
    hub.reset()
    assert read_ids(f"{hub.base}/data", storage=hub.storage | storage) == [0]
    [token] = {request.headers["Authorization"] for request in hub.requests}
    return token and token.removeprefix("Bearer ")


def test_the_token_is_the_one_that_huggingface_hub_sends(hub, folder, monkeypatch):
    write_records(folder / "data", [0])
    assert sent_token(hub) is None
    home = Path(os.environ["HOME"])
    for variable, value, file in [
        ("HOME", home, ".cache/huggingface/token"),
        ("XDG_CACHE_HOME", home / "xdg", "xdg/huggingface/token"),
        ("HF_HOME", "~/hf", "hf/token"),
        ("HF_TOKEN_PATH", home / "secret", "secret"),
        ("HUGGING_FACE_HUB_TOKEN", "of-HUGGING_FACE_HUB_TOKEN", "unused"),
        ("HF_TOKEN", "of-HF_TOKEN", "unused"),
    ]:
        (home / file).parent.mkdir(parents=True, exist_ok=True)
        (home / file).write_text(f"of-{variable}\n")
        monkeypatch.setenv(variable, str(value))
        assert sent_token(hub) == f"of-{variable}"
    monkeypatch.setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
    assert (sent_token(hub), sent_token(hub, hf_token="given")) == (None, "given")
    hub.token = "of-HF_TOKEN"
    with pytest.raises(PermissionError, match="HF_HUB_DISABLE_IMPLICIT_TOKEN is set"):
        sent_token(hub)


def test_the_rate_limit_is_waited_for(hub, folder):
    write_records(folder / "data", [0])
    over, usual = threading.Event(), hub.answer
    answers = iter([(503, '"api";r=0;t=9999'), (429, '"pages";r=7;t=9999, "api";r=0;t=1')])

    def answer(request):
        status, limit = next(answers, (None, None))
        if status == 429:
            threading.Timer(0.5, over.set).start()
        if status:
            return status, {"RateLimit": limit}, b""
        return usual(request) if over.is_set() else (400, {}, b"")

    hub.answer = answer
    assert read_ids(hub.base, storage=hub.storage) == [0]
    hub.answer = lambda request: (429, {"RateLimit": '"resolvers";r=0;t=9999'}, b"")
    with pytest.raises(OSError, match="asks for a pause of 9999 s"):
        unspool.open(f"{hub.base}/data", storage=hub.storage)


@pytest.mark.parametrize("base", ["hf://datasets/me/data", "{}/datasets/me/data/resolve/main"])
def test_a_file_is_resolved_once_and_without_a_range(hub, web, folder, base):
    write_records(folder / "data", range(200), 100_000)
    dataset = unspool.open(f"{base.format(hub.url)}/data", storage=hub.storage)
    assert ids(dataset) == ids(dataset) == list(range(200))
    assert [request.headers["Range"] for request in hub.requests] == [None]
    assert len(web.requests) > 10


def test_small_files_come_from_the_hub_itself(hub, folder):
    write_records(folder / "set-train.tfrecord-00000-of-00001", [1])
    info = {"name": "set", "splits": [{"name": "train", "shardLengths": ["1"]}]}
    label = {"featuresDict": {"features": {"id": {"classLabel": {"numClasses": "2"}}}}}
    (folder / "dataset_info.json").write_text(json.dumps(info) + " " * 1000)
    (folder / "features.json").write_text(json.dumps(label))
    (folder / "id.labels.txt").write_text("cat\ndog\n")
    hub.token = "t0ken"
    dataset = unspool.open(hub.base, storage=hub.storage | {"hf_token": "t0ken"})
    assert (ids(dataset), list(dataset.schema["id"].class_names)) == ([1], ["cat", "dog"])


@pytest.mark.parametrize("pattern", ["**/*.tfrecord", "**/deep", "**", "*"])
def test_many_folders_take_one_listing(hub, folder, pattern):
    for n in range(30):
        write_records(folder / "data" / f"{n:02}" / "deep" / "0.tfrecord", [n])
    hub.page_size = 1000
    assert read_ids(f"{hub.base}/data/{pattern}", storage=hub.storage) == list(range(30))
    listings = [request for request in hub.requests if "/tree/" in request.path]
    assert len(listings) == (2 if pattern == "*" else 1)


def test_a_mirror_need_not_send_the_hash_that_it_lists(hub, folder):
    write_records(folder / "data", [0])
    write_records(folder / "more", [1])
    usual = hub.answer

    def answer(request):
        status, headers, body = usual(request)
        headers.pop("X-Linked-ETag", None)
        return status, headers, body

    hub.answer = answer
    assert read_ids(hub.base, storage=hub.storage) == [0, 1]
    # With these fields, opening reads only the first file.
    fields = {"id": unspool.tensor(dtype="int64", shape=())}
    dataset = unspool.open(hub.base, fields, storage=hub.storage)
    write_records(folder / "more", [2])
    with pytest.raises(OSError, match=r"more.*changed on the server"):
        ids(dataset)
