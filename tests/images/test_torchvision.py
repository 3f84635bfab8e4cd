"""Pictures, masks, boxes and keypoints against torchvision's v2 transforms, for the same window."""

import pickle
import subprocess
import sys

import numpy as np
import pytest

import unspool
from helpers import SUPPORT, TIMEOUT, example, floats, frames, ints
from pictures import assert_same, draw, png
from unspool import boxes, geometry, image, keypoints, tensor

pytestmark = pytest.mark.needs_library

SIZE = (24, 32)
FITS = {
    "stretch": {},
    "pad": {"fit": "pad"},
    "crop": {"fit": "crop"},
    "crop_fraction": {"fit": "crop", "crop_fraction": 0.5},
    "random_crop": {"fit": "random_crop"},
    "narrow_crop": {"fit": "random_crop", "scale": (0.02, 0.2), "ratio": (0.3, 3)},
}


def scene(rng):
    # torchvision cuts at whole pixels, as a centre crop of these sizes does.
    height, width = [(36, 96), (60, 48), (48, 64), (12, 32), (96, 80)][rng.integers(5)]
    count = rng.integers(5)
    corners = np.sort(rng.random((count, 2, 2)), axis=1) * (width, height)
    return {
        "image": draw(height, width, seed=rng.integers(99)),
        "mask": rng.choice(np.uint8([1, 7, 90, 255]), (height, width)),
        "boxes": np.hstack([corners[:, 0], corners[:, 1] - corners[:, 0]]).astype("float32"),
        "points": (rng.random((count, 2, 2)) * (width, height)).astype("float32"),
    }


def stored(record):
    features = {"image": png(record["image"]), "mask": png(record["mask"][..., None])}
    features |= {name: floats(*record[name].flat) for name in ("boxes", "points")}
    return example(features | {"labels": ints(*range(len(record["boxes"])))})


def job(record, matrix):
    """The window, the size, the padding and the flip that a geometry stands for."""
    factors, offsets = matrix[[0, 1], [0, 1]].astype(float), matrix[:, 2].astype(float)
    flip, whole, out = factors[0] < 0, record["mask"].shape[::-1], np.array(SIZE[::-1])
    if flip:
        factors[0], offsets[0] = -factors[0], out[0] - offsets[0]
    start, end = (np.clip((edge - offsets) / factors, 0, whole) for edge in (0, out))
    before, after = start * factors + offsets, out - (end * factors + offsets)
    numbers = np.array(
        [start[::-1], (end - start)[::-1], (out - before - after)[::-1], before, after]
    )
    np.testing.assert_allclose(numbers, numbers.round(), atol=1e-3)
    start, extent, size, before, after = numbers.round().astype(int).tolist()
    return record, start + extent, size, before + after, flip


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    """For each fit: our records with those of torchvision, and whether each is flipped."""
    folder, rng = tmp_path_factory.mktemp("torchvision"), np.random.default_rng(0)
    scenes = [scene(rng) for _ in range(60)]
    (folder / "data").write_bytes(frames(map(stored, scenes)))
    ours = {}
    for name, options in FITS.items():
        fields = {
            "image": image(size=SIZE, flip=True, **options),
            "mask": image(channels=None, size=SIZE, flip=True, **options),
            "all": boxes("boxes", like="image", order="xywh", relative=False),
            "boxes": boxes(like="image", order="xywh", relative=False, along=["labels"]),
            "labels": "labels",
            "points": keypoints(
                tensor(shape=(None, 2, 2)), like="image", relative=False, swap=[(0, 1)]
            ),
            "geometry": geometry("image"),
        }
        ours[name] = list(unspool.open(folder / "data", fields))
    jobs = [
        job(it, found["geometry"])
        for name in FITS
        for it, found in zip(scenes, ours[name], strict=True)
    ]
    (folder / "jobs").write_bytes(pickle.dumps(jobs))
    command = [sys.executable, SUPPORT / "torchvision_oracle.py", folder / "jobs"]
    subprocess.run(command, check=True, timeout=TIMEOUT)
    theirs = zip(pickle.loads((folder / "jobs").read_bytes()), jobs, strict=True)
    return {
        name: [(found, it, job[-1]) for found, (it, job) in zip(ours[name], theirs, strict=False)]
        for name in FITS
    }


@pytest.mark.parametrize("fit", FITS)
def test_pictures_and_masks(outcomes, fit):
    assert 15 < sum(flip for _, _, flip in outcomes[fit]) < 45
    # Around a centre crop our filter reads on, as when it is cut out after resizing.
    inner = np.s_[3:-3, 3:-3] if fit.startswith("crop") else np.s_[:]
    for ours, theirs, _ in outcomes[fit]:
        assert_same(ours["image"][inner], theirs["image"][inner], within=1)
        assert_same(ours["mask"][..., 0], theirs["mask"])


@pytest.mark.parametrize("fit", FITS)
def test_boxes(outcomes, fit):
    for ours, theirs, _ in outcomes[fit]:
        np.testing.assert_allclose(ours["all"], theirs["boxes"], atol=1e-3)
        np.testing.assert_allclose(ours["boxes"], theirs["boxes"][theirs["kept"]], atol=1e-3)
        assert ours["labels"].tolist() == np.flatnonzero(theirs["kept"]).tolist()
    assert any(not theirs["kept"].all() for _, theirs, _ in outcomes[fit]) == ("crop" in fit)


@pytest.mark.parametrize("fit", FITS)
def test_keypoints(outcomes, fit):
    for ours, theirs, flip in outcomes[fit]:
        expected = theirs["points"]
        if flip:
            # torchvision mirrors a point as a pixel's index, unlike a box's corner. It swaps none.
            expected = np.add(expected.reshape(-1, 2, 2)[:, ::-1].reshape(-1, 2), (1, 0))
        np.testing.assert_allclose(ours["points"][:, :2], expected, atol=1e-3)
        inside = ((expected >= 0) & (expected <= SIZE[::-1])).all(axis=1)
        assert ours["points"][:, 2].tolist() == (2 * inside).tolist()
