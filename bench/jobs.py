"""What is measured: the data, the declared fields, each reader's settings and the bar."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

from bench import workloads
from bench.workloads import Workload

Limit = Literal["page cache", "new arrays", "pread", "ISA-L", "libjpeg-turbo", "write and sync"]
"""The bare work that bounds a job. `limits.py` says what each does."""


@dataclass(frozen=True)
class Field:
    """A declared field, which each reader puts in its own terms.

    A scalar defaults to 0 or b"". The shape is that of one step if `steps` is set. Raw bytes
    may name other fields as their dimensions.
    """

    dtype: Literal["int64", "int32", "float32", "bytes", "uint8", "str"]
    shape: tuple[int | str | None, ...] = ()
    steps: bool = False
    encoding: Literal["raw", "image", "npy", "integer", "json", "sparse"] | None = None

    @property
    def stored(self) -> str:
        """The dtype in the file."""
        return "bytes" if self.encoding else self.dtype

    @property
    def scalar(self) -> bool:
        return self.shape == () and not self.steps

    @property
    def ragged(self) -> bool:
        return self.shape == (None,)

    @property
    def size(self) -> tuple[int, int] | None:
        """The height and width that an image is resized to."""
        height, width, _ = self.shape
        return (height, width) if isinstance(height, int) and isinstance(width, int) else None

    @property
    def default(self) -> bytes | int:
        return b"" if self.stored == "bytes" else 0


@dataclass(frozen=True)
class Tuning:
    batch: int
    """In records; for CNTK in steps, which is how it counts."""
    pool: Literal["auto", "none", "threads", "processes"] = "auto"
    """Who runs in parallel: left to the reader, nobody, a thread or DataLoader worker per core."""
    cap: int | None = None
    """Records for each worker, which keeps the runs of the slowest peers short."""
    buffer: int = 1 << 18
    """The bytes that TensorFlow reads at a time."""


@dataclass(frozen=True)
class Job:
    name: str
    workload: Workload
    fields: dict[str, Field]
    readers: dict[str, Tuning]
    limit: Limit | None
    bar: float | None = None
    """The multiple of the fastest peer that unspool is to reach."""
    shards: int | None = None
    """How many are timed, where all of them would keep the peers busy for too long."""
    memory_bar_mb: int = 250
    exports: bool = False
    """Whether the readers write a PNG file per record instead of delivering batches."""
    share_bar: float | None = None
    """The share of the limit that unspool is to reach."""
    writes: Literal["arrow", "dicts"] | None = None
    """The form of the records in memory, if they are written instead of read."""
    by_record: bool = False
    """Whether the readers deliver a dict for each record instead of batches."""
    inferred: bool = False
    """Whether unspool is told nothing of the fields. The peers still are."""
    checked_shards: int = 2
    """For the value check. Two make a batch that spans files, and let the peers interleave."""
    checked_records: int | None = None
    """The `cap` of every reader in the value check, where one shard is too much for it."""
    against_best: bool = False
    """Whether a peer counts with its best run and not its median."""
    augments: bool = False
    """Whether records are shuffled, and images cropped and flipped at random.

    No two readers draw alike, so the value check turns all three off.
    """
    normalizes: bool = False
    """Whether images come as float32 with the channels first, by `MEAN` and `STD`."""
    exact: bool = True
    """Whether unspool must decode at full scale."""

    @property
    def images(self) -> dict[str, Field]:
        return {name: field for name, field in self.fields.items() if field.encoding == "image"}

    @property
    def has_steps(self) -> bool:
        return any(field.steps for field in self.fields.values())


def named(prefix: str, names: str, field: Field) -> dict[str, Field]:
    return {prefix + name: field for name in names.split()}


INT, FLOAT, BYTES = Field("int64"), Field("float32"), Field("bytes")
INTS, FLOATS, STRINGS = Field("int64", (None,)), Field("float32", (None,)), Field("bytes", (None,))

TABULAR = (
    {"label": INT, "history": INTS}
    | dict.fromkeys(workloads.DENSE, FLOAT)
    | dict.fromkeys(workloads.CATEGORICAL, BYTES)
)
DETECTION = (
    named("image/", "height width channels class/label object/count", INT)
    | named("image/", "colorspace format filename id encoded extra class/text", BYTES)
    | named("image/", "class/conf", FLOAT)
    | named("image/object/bbox/", "xmin xmax ymin ymax conf score", FLOATS)
    | named("image/object/", "parts/x parts/y parts/score area", FLOATS)
    | named("image/object/", "bbox/label parts/v", INTS)
    | named("image/object/", "bbox/text id", STRINGS)
)
PIXELS = "image/encoded"
EPISODES = (
    named("", "step_id episode_length image/height image/width image/channels", INT)
    | {"episode_id": BYTES}
    | {PIXELS: Field("uint8", ("image/height", "image/width", "image/channels"), encoding="raw")}
)


def arrays(names: str, dtype: Any, *shape: int | None) -> dict[str, Field]:
    return {f"{name}.npy": Field(dtype, shape, encoding="npy") for name in names.split()}


POSES = (
    arrays("rgb rgb_R", "uint8", 1440, 2560, 3)
    | arrays("depth depth_R", "float32", 1440, 2560)
    | arrays("mask", "int32", 1440, 2560)
    | arrays("cam_matrix", "float32", 3, 3)
    | arrays("cam_location", "float32", 3)
    | arrays("cam_rotation", "float32", 4)
    | arrays("obj_classes", "str", None)
    | arrays("obj_pos", "float32", None, 3)
    | arrays("obj_rot", "float32", None, 4)
    | arrays("obj_bbox_obj obj_bbox_visib", "int32", None, 4)
    | arrays("obj_ids obj_px_count_all obj_px_count_valid obj_px_count_visib", "int32", None)
    | arrays("obj_visib_fract", "float32", None)
)
FRAMES = {"features": Field("float32", (None, 80)), "weights": Field("float32", (None, 1))}
WORDS = {
    "trigrams": Field("float32", (None, 50_000), encoding="sparse"),
    "tags": Field("float32", (None, 128), encoding="sparse"),
}

WIDE = (
    dict.fromkeys(workloads.WIDE_FLOATS, FLOAT)
    | dict.fromkeys(workloads.WIDE_INTS, INT)
    | dict.fromkeys(workloads.WIDE_BYTES, BYTES)
)
TABULAR_CONTENDERS = {
    "unspool": Tuning(1024),
    "tf.data-tensors": Tuning(1024),
    "tfx-bsl": Tuning(4096, "threads"),
}

KEY = "__key__"
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
SIZED, UNSIZED = (Field("uint8", (side, side, 3), encoding="image") for side in (224, None))
IN_TAR = {KEY: Field("str")}
IMAGE_JOB: dict[str, Any] = {"limit": None, "against_best": True, "checked_records": 128}
LARGE_RESIZE = {"unspool": Tuning(16), "simplejpeg": Tuning(16, "threads")}
DECODE = {"unspool": Tuning(8), "opencv": Tuning(8, "threads")}

_JOBS = [
    Job(
        "tabular",
        workloads.TABULAR,
        TABULAR,
        limit="page cache",
        bar=8,
        shards=4,
        readers={
            **TABULAR_CONTENDERS,
            "tf.data": Tuning(1024),
            "rustfrecord": Tuning(1024, "none", cap=20_480),
            "tfrecord": Tuning(1024, "processes", cap=5_120),
        },
    ),
    Job(
        "write-arrow",
        workloads.TABULAR,
        TABULAR,
        limit="write and sync",
        bar=5,
        shards=4,
        writes="arrow",
        readers={"unspool": Tuning(1), "tfx-bsl": Tuning(1024, "threads")},
    ),
    Job(
        "write-dicts",
        workloads.TABULAR,
        TABULAR,
        limit="write and sync",
        bar=3,
        shards=2,
        writes="dicts",
        readers={"unspool": Tuning(1), "tensorflow": Tuning(1, "processes")},
    ),
    Job(
        "tokens",
        workloads.TOKENS,
        {"input_ids": Field("int64", (2048,))},
        limit="page cache",
        bar=5,
        shards=4,
        readers={
            "unspool": Tuning(256),
            "tf.data": Tuning(64),
            "tfx-bsl": Tuning(64, "threads"),
            "dali": Tuning(256, "threads"),
            "rustfrecord": Tuning(256, "none", cap=16_000),
            "tfrecord": Tuning(256, "processes", cap=4_096),
        },
    ),
    Job(
        "sequence",
        workloads.SEQUENCE,
        {
            "id": BYTES,
            "labels": INTS,
            "rgb": Field("uint8", (1024,), steps=True, encoding="raw"),
            "audio": Field("float32", (128,), steps=True),
        },
        limit="new arrays",
        bar=3,
        readers={
            "unspool": Tuning(32),
            "tf.data": Tuning(32),
            "tfx-bsl": Tuning(8, "threads"),
            "tfrecord": Tuning(8, "processes", cap=800),
        },
    ),
    Job(
        "detection-parse",
        workloads.DETECTION,
        DETECTION,
        limit="new arrays",
        bar=4,
        readers={
            "unspool": Tuning(128),
            "tf.data": Tuning(128, "threads"),
            "tfx-bsl": Tuning(64, "threads"),
            "dali": Tuning(256, "threads"),
            "rustfrecord": Tuning(64, "none"),
            "tfrecord": Tuning(64, "none", cap=6_000),
        },
    ),
    Job(
        "detection-label",
        workloads.DETECTION,
        {"image/class/label": INT},
        limit="page cache",
        bar=3,
        readers={
            "unspool": Tuning(256),
            "tf.data": Tuning(64, "threads"),
            "dali": Tuning(256, "threads"),
            "tfrecord": Tuning(256, "processes"),
        },
    ),
    Job(
        "detection-decode",
        workloads.DETECTION,
        DETECTION | {PIXELS: Field("uint8", (None, None, 3), encoding="image")},
        limit="libjpeg-turbo",
        bar=1.3,
        shards=2,
        memory_bar_mb=300,
        readers={
            "unspool": Tuning(32),
            "tf.data": Tuning(16),
            "dali": Tuning(32, "threads"),
            "torchvision": Tuning(16, "threads"),
            "spdl-tfrecord": Tuning(32, "threads", cap=960),
        },
    ),
    Job(
        "detection-resize",
        workloads.DETECTION,
        DETECTION | {PIXELS: Field("uint8", (224, 224, 3), encoding="image")},
        limit="libjpeg-turbo",
        bar=1.3,
        shards=2,
        memory_bar_mb=300,
        readers={
            "unspool": Tuning(32),
            "tf.data": Tuning(32),
            "dali": Tuning(32, "threads"),
            "torchvision": Tuning(32, "threads"),
            "spdl-tfrecord": Tuning(32, "threads", cap=960),
        },
    ),
    Job(
        "episodes-parse",
        workloads.EPISODES,
        EPISODES,
        limit="ISA-L",
        bar=2,
        shards=8,
        memory_bar_mb=300,
        readers={
            "unspool": Tuning(4),
            "tf.data": Tuning(4, "threads"),
            "rustfrecord": Tuning(1, "threads"),
            "tfrecord": Tuning(1, "threads"),
        },
    ),
    Job(
        "episodes-png",
        workloads.EPISODES,
        EPISODES,
        limit=None,  # It would depend on how hard the encoder tries.
        bar=6,
        shards=4,
        memory_bar_mb=300,
        exports=True,
        readers={
            "unspool": Tuning(1),
            "tf.data": Tuning(2),
            "tf-loop": Tuning(1, "none", cap=40),
            "pillow": Tuning(1, "processes"),
            "pillow-level1": Tuning(1, "processes"),
        },
    ),
    Job(
        "npytar-all",
        workloads.NPYTAR,
        POSES,
        limit="new arrays",
        bar=1.7,
        memory_bar_mb=450,
        readers={
            "unspool": Tuning(1),
            "spdl": Tuning(1, "threads"),
            "tarfile": Tuning(1, "threads"),
            "tarfile-direct": Tuning(1, "threads"),
            "dali-tar": Tuning(1, "threads"),
            "webdataset": Tuning(1, "processes"),
        },
    ),
    Job(
        "npytar-select",
        workloads.NPYTAR,
        {name: POSES[name] for name in ("obj_pos.npy", "cam_matrix.npy")},
        limit="pread",
        bar=3,
        readers={
            "unspool": Tuning(2),
            "dali-tar": Tuning(2, "threads"),
            "tarfile": Tuning(2, "none"),
            "tarfile-direct": Tuning(2, "none"),
            "webdataset": Tuning(1, "threads"),
        },
    ),
    Job(
        "wds",
        workloads.WDS,
        {
            "jpg": Field("uint8", (224, 224, 3), encoding="image"),
            "cls": Field("int64", encoding="integer"),
            "json": Field("str", encoding="json"),
        },
        limit="libjpeg-turbo",
        bar=1.4,
        shards=4,
        memory_bar_mb=300,
        readers={
            "unspool": Tuning(32),
            "webdataset": Tuning(32, "threads"),
            "datasets": Tuning(32, "threads"),
            "spdl-ffmpeg": Tuning(32, "threads"),
            "dali-tar": Tuning(32, "threads"),
        },
    ),
    Job(
        "cbf-dense",
        workloads.CBF_DENSE,
        FRAMES,
        limit="new arrays",
        bar=3,
        share_bar=0.25,
        memory_bar_mb=300,
        readers={"unspool": Tuning(64), "cntk": Tuning(4096)},
    ),
    Job(
        "cbf-sparse",
        workloads.CBF_SPARSE,
        WORDS,
        limit="new arrays",
        bar=3,
        memory_bar_mb=300,
        readers={"unspool": Tuning(1024), "cntk": Tuning(4096)},
    ),
    Job(
        "crop",
        workloads.PHOTOS,
        {"id": INT, "image": SIZED},
        bar=2,
        augments=True,
        readers={"unspool": Tuning(64), "tf.data-images": Tuning(64)},
        **IMAGE_JOB,
    ),
    Job(
        "crop-float",
        workloads.PHOTOS_TAR,
        IN_TAR | {"jpg": SIZED},
        bar=2.5,
        augments=True,
        normalizes=True,
        readers={"unspool": Tuning(32), "turboloader": Tuning(32)},
        **IMAGE_JOB,
    ),
    Job(
        "large-crop-float",
        workloads.LARGE_PHOTOS,
        IN_TAR | {"jpg": SIZED},
        bar=1.5,
        augments=True,
        normalizes=True,
        exact=False,
        readers={"unspool": Tuning(32), "turboloader": Tuning(32)},
        **IMAGE_JOB,
    ),
    Job(
        "large-resize",
        workloads.LARGE_PHOTOS,
        IN_TAR | {"jpg": SIZED},
        bar=1.2,
        readers=LARGE_RESIZE,
        **IMAGE_JOB,
    ),
    Job(
        "large-inexact",
        workloads.LARGE_PHOTOS,
        IN_TAR | {"jpg": SIZED},
        bar=2,
        exact=False,
        readers=LARGE_RESIZE,
        **IMAGE_JOB,
    ),
    Job(
        "frames",
        workloads.FRAMES,
        {"id": INT, "image": Field("uint8", (None, None, 3), steps=True, encoding="image")},
        bar=1.7,
        readers={"unspool": Tuning(1), "tf.data-images": Tuning(1)},
        **IMAGE_JOB | {"checked_records": 16},
    ),
    Job("webp", workloads.WEBP, IN_TAR | {"webp": UNSIZED}, bar=1, readers=DECODE, **IMAGE_JOB),
    Job("png", workloads.PNG, IN_TAR | {"png": UNSIZED}, bar=2, readers=DECODE, **IMAGE_JOB),
    # What a tuned parser can stumble on. Only the peers that could be the fastest take part.
    Job(
        "reordered",
        workloads.REORDERED,
        TABULAR,
        limit="page cache",
        checked_shards=1,
        readers=TABULAR_CONTENDERS | {"tfx-bsl": Tuning(4096, "threads", cap=102_400)},
    ),
    Job(
        "wide",
        workloads.WIDE,
        WIDE,
        limit="page cache",
        readers={
            "unspool": Tuning(256),
            "tf.data-stacked": Tuning(500),
            "tfx-bsl": Tuning(500, "threads", cap=1_000),
        },
    ),
    Job(
        "negative",
        workloads.NEGATIVE,
        named("", "negative mixed", Field("int64", (1024,))),
        limit="page cache",
        readers={
            "unspool": Tuning(256),
            "tf.data": Tuning(64),
            "tfx-bsl": Tuning(64, "threads"),
            "dali": Tuning(256, "threads"),
            "rustfrecord": Tuning(256, "none"),
        },
    ),
    Job(
        "tiny-files",
        workloads.TINY_FILES,
        TABULAR,
        limit="page cache",
        checked_shards=2_000,
        readers={
            "unspool": Tuning(1024),
            "tf.data-tensors": Tuning(1024, buffer=1 << 14),
            "tfx-bsl": Tuning(4096, "threads", buffer=1 << 14),
        },
    ),
    Job(
        "huge-file",
        workloads.HUGE_FILE,
        TABULAR,
        limit="page cache",
        checked_records=102_400,
        readers={
            "unspool": Tuning(1024),
            "tf.data-tensors": Tuning(1024, cap=409_600),
            "tfx-bsl": Tuning(4096, "threads", cap=204_800),
        },
    ),
    Job(
        "by-record",
        workloads.TABULAR,
        TABULAR,
        limit=None,  # It would be the cost of Python's objects.
        shards=2,
        by_record=True,
        checked_shards=1,
        readers={
            "unspool": Tuning(1),
            "tf.data-records": Tuning(1024),
            "rustfrecord": Tuning(1, "none", cap=20_000),
            "tfrecord": Tuning(1, "none", cap=5_000),
        },
    ),
    Job(
        "undeclared",
        workloads.TABULAR,
        TABULAR,
        limit="page cache",
        shards=4,
        inferred=True,
        checked_shards=1,
        readers=TABULAR_CONTENDERS,
    ),
]
JOBS = {job.name: job for job in _JOBS}
