"""What users say about fields. The engine takes it in the JSON form of schema files."""

from __future__ import annotations

import binascii
import json
import math
import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

Shape = Sequence[int | str | None] | int
# The engine's own names, for which NumPy need not be asked. It does not know the first.
_PLAIN_DTYPES = {"bfloat16", "bytes", "str", "uint8", "int32", "int64", "float32", "float64"}
_SCALE, _RATIO = (0.08, 1.0), (3 / 4, 4 / 3)


class Declaration:
    """How to read one field. Made by `tensor`, `image`, `boxes` and their like."""

    def __init__(self, members: Mapping[str, Any]) -> None:
        self._members = {k: v for k, v in members.items() if v is not None or k == "default"}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Declaration) and self._members == other._members

    def __repr__(self) -> str:
        members = ", ".join(f"{key}={value!r}" for key, value in self._members.items())
        return f"{type(self).__name__}({members})"


def tensor(
    source: str | None = None,
    *,
    dtype: DTypeLike | None = None,
    shape: Shape | None = None,
    default: object = ...,
    encoding: str | None = None,
) -> Declaration:
    """Stored values as an array, or as bytes or text.

    Args:
        source: The stored name, if it is not the output name.
        dtype: A NumPy dtype, "bytes" or "str"; None is as inferred. A value that does not fit
            it is an error.
        shape: () for one value, (None,) for any number, (None, 4) for rows of four; None is as
            inferred.
        default: What an absent value becomes; None keeps it missing. Without one, an absent
            value is empty if the first dimension varies, and otherwise an error.
        encoding: What the stored bytes mean, as `Field.encoding` names it.
    """
    members = {"source": source, **_dtype(dtype), "shape": _shape(shape), "encoding": encoding}
    return Declaration(members if default is ... else members | {"default": to_json(default)})


def raw(
    source: str | None = None,
    *,
    dtype: DTypeLike,
    shape: Shape,
    default: object = ...,
    fixed_length: int | None = None,
) -> Declaration:
    """Stored bytes as the elements of an array. Several values in a record are joined.

    Args:
        source: The stored name, if it is not the output name.
        dtype: A NumPy dtype, little-endian unless it says otherwise (">i2"), or "bfloat16",
            which arrives as float32.
        shape: Each dimension is a size, the name of a stored field that holds it, or (for one
            of them) None.
        default: As for `tensor`.
        fixed_length: Pad each stored value with zeros, or cut it, to this many bytes.
    """
    declared = tensor(source, dtype=dtype, shape=shape, default=default, encoding="raw")
    return Declaration(declared._members | {"fixed_length": to_json(fixed_length)})


def image(
    source: str | Declaration | None = None,
    *,
    channels: int | Literal["indices"] | None = 3,
    size: Sequence[int] | None = None,
    fit: Literal["stretch", "pad", "crop", "random_crop"] = "stretch",
    crop_fraction: float = 1.0,
    flip: bool = False,
    default: object = ...,
    interpolation: Literal["nearest", "bilinear", "bicubic"] | None = None,
    scale: Sequence[float] = _SCALE,
    ratio: Sequence[float] = _RATIO,
    view: int = 0,
    upright: bool | None = None,
    exact: bool = True,
    layout: Literal["hwc", "chw"] = "hwc",
    dtype: DTypeLike | None = None,
    mean: Sequence[float] | float | None = None,
    std: Sequence[float] | float | None = None,
) -> Declaration:
    """An image file, or a stored array of pixels, as height x width x channels.

    Args:
        source: The stored name, if it is not the output name. Pixels whose shape cannot be
            inferred are given as their own declaration, such as `raw(...)`.
        channels: 1 to 4 for grey, grey with alpha, RGB and RGBA, as uint8. None keeps the stored
            channels and depth. "indices" gives the indices of an image with a palette.
        size: The height and width to resize to, with antialiasing.
        fit: "stretch" changes the proportions, "pad" centres the image between zeros, "crop"
            takes its centre, and "random_crop" a part like torchvision's RandomResizedCrop.
        crop_fraction: The share of each side that "crop" keeps, beyond what the proportions cut.
        flip: Mirror the images of half of the records, at random.
        default: As for `tensor`. An empty string counts as absent.
        interpolation: The filter, as Pillow's. By default it is bilinear, but nearest for
            channels="indices", and for channels=None unless the field has JPEGs.
        scale: The least and the most of the area that "random_crop" keeps.
        ratio: The least and the most of its width over its height.
        view: The images of a record that have one view share a crop and a flip.
        upright: Apply the orientation tag. By default it is applied where the dataset's metadata
            implies that, as a Hugging Face `Image` does.
        exact: False allows decoding at a reduced scale, within 40 dB of the exact result.
        layout: "chw" puts the channels first.
        dtype: The type of the elements. With 1 to 4 channels, a float one scales them to 0..1.
        mean: What is then subtracted: a number, or one for each channel. It implies float32.
        std: What the result is divided by, likewise.
    """
    options = {
        "channels": channels,
        "size": size,
        "fit": None if fit == "stretch" else fit,
        "crop_fraction": None if crop_fraction == 1 else crop_fraction,
        "flip": bool(flip) or None,
        "interpolation": interpolation,
        "scale": None if to_json(scale) == list(_SCALE) else scale,
        "ratio": None if to_json(ratio) == list(_RATIO) else ratio,
        "view": view or None,
        "upright": None if upright is None else bool(upright),
        "exact": None if exact else False,
        "layout": None if layout == "hwc" else layout,
        "mean": mean,
        "std": std,
    }
    return _made_from(source, tensor(dtype=dtype, default=default, encoding="image"), options)


def audio(
    source: str | None = None,
    *,
    rate: int | None = None,
    channels: int | None = 1,
    seconds: float | None = None,
    fit: Literal["pad", "crop", "random_crop"] = "pad",
    default: object = ...,
) -> Declaration:
    """A WAV, FLAC, MP3, Ogg Vorbis or Ogg Opus file, as float32 samples from -1 to 1.

    Args:
        source: The stored name, if it is not the output name.
        rate: The frames in a second to resample to. By default it is that of a Hugging Face
            `Audio`, or else the one that all clips must share. `Field.rate` tells it.
        channels: 1 gives their mean, as (frames,). Otherwise the shape is (frames, channels):
            None is as stored, and a clip with one channel fills any number.
        seconds: The length of every value. Zeros follow a shorter clip.
        fit: What becomes of a longer clip: "pad" refuses it, "crop" takes its start, and
            "random_crop" another part in each epoch.
        default: As for `tensor`. An empty string counts as absent.
    """
    options = {
        "rate": rate,
        "channels": channels,
        "seconds": seconds,
        "fit": None if fit == "pad" else fit,
    }
    return _made_from(source, tensor(default=default, encoding="audio"), options)


def duration(source: str | None = None, *, default: object = ...) -> Declaration:
    """The seconds of an audio file, as float64. Nothing is decoded for it.

    Args:
        source: The stored name, if it is not the output name.
        default: As for `tensor`.
    """
    return tensor(source, default=default, encoding="duration")


def boxes(
    source: str | Declaration | None = None,
    *,
    like: str | None,
    order: Literal["xyxy", "yxyx", "xywh", "yxhw"] | None = None,
    relative: bool | None = None,
    along: Iterable[str] = (),
) -> Declaration:
    """Boxes that follow an image, as float32 rows of x0, y0, x1, y1 in its pixels, clipped to it.

    Args:
        source: A stored field of four columns, or the prefix of xmin, ymin, xmax and ymax.
        like: The output name of the image. None keeps the stored coordinates.
        order: That of the stored numbers, where no convention or metadata gives it.
        relative: Whether they are fractions of the image and not pixels, likewise.
        along: Output fields with a row for each box. A box with nothing left in the image is
            dropped together with those rows. Without any it stays, empty.
    """
    names = [along] if isinstance(along, str) else list(along)
    options = {"like": like, "order": order, "relative": relative, "along": names or None}
    return _made_from(source, tensor(encoding="boxes"), options)


def keypoints(
    source: str | Declaration | None = None,
    *,
    like: str | None,
    relative: bool | None = None,
    swap: Iterable[Sequence[int]] | None = None,
) -> Declaration:
    """Points that follow an image, as float32 rows of x, y and the visibility.

    The visibility is 0 for a point that left the image, and 2 where none is stored.

    Args:
        source: A stored field of two or three columns, or the prefix of x, y and v or visibility.
        like: The output name of the image. None keeps the stored coordinates.
        relative: Whether they are fractions of the image and not pixels, where no convention says.
        swap: The pairs of left and right points of an object, by their numbers, which change
            places in a flip. An image that flips needs it; () says that there are none.
    """
    options = {"like": like, "relative": relative, "swap": None if swap is None else list(swap)}
    return _made_from(source, tensor(encoding="keypoints"), options)


def geometry(like: str) -> Declaration:
    """The float32 (2, 3) affine map from stored to output pixels of the image named `like`."""
    return _made_from(None, tensor(encoding="geometry"), {"like": like})


def _made_from(
    source: str | Declaration | None, declared: Declaration, options: Mapping[str, object]
) -> Declaration:
    members = declared._members | {key: to_json(value) for key, value in options.items()}
    if isinstance(source, Declaration):
        array = dict(source._members)
        return Declaration(members | {"source": array.pop("source", None), "stored_as": array})
    return Declaration(members | {"source": source})


def sparse(source: str | None = None, *, dim: int, dtype: DTypeLike = "float32") -> Declaration:
    """A sequence of sparse vectors, which a record gives as a `Sparse`.

    Args:
        source: The stored name, if it is not the output name.
        dim: The length of each vector.
        dtype: The type of the values.
    """
    return steps(tensor(source, dtype=dtype, shape=(_size(dim),), encoding="sparse"))


def steps(declaration: Declaration) -> Declaration:
    """One such value for each step of a sequence, which adds a first dimension."""
    if not isinstance(declaration, Declaration):
        raise TypeError(f"steps() takes a declaration such as tensor(), not {declaration!r}")
    members = declaration._members
    shape = [None, *members["shape"]] if "shape" in members else None
    depth = members["steps"] + 1 if members.get("steps") else True
    return Declaration(members | {"steps": depth, "shape": shape})


def _dtype(dtype: DTypeLike | None) -> dict[str, str]:
    if dtype is None:
        return {}
    if isinstance(dtype, str) and dtype in _PLAIN_DTYPES:
        return {"dtype": dtype}
    import numpy as np

    if isinstance(dtype, str) and dtype == "string":
        raise TypeError('a string is dtype="bytes", or dtype="str" for UTF-8 text')
    # TensorFlow's dtypes say which of NumPy's they are.
    known = np.dtype(getattr(dtype, "as_numpy_dtype", dtype))
    name = {"S": "bytes", "O": "bytes", "U": "str"}.get(known.kind, known.name)
    return {"dtype": name} | ({"byte_order": "big"} if known.byteorder == ">" else {})


def _shape(shape: Shape | None) -> list[int | str | None] | None:
    if shape is None:
        return None
    dims = [shape] if isinstance(shape, str) or not isinstance(shape, Iterable) else shape
    return [dim if dim is None or isinstance(dim, str) else _size(dim) for dim in dims]


def _size(dim: int) -> int:
    if operator.index(dim) < 0:
        raise ValueError(f"a dimension cannot be {dim}; one that varies is None")
    return operator.index(dim)


def to_json(value: object) -> object:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [to_json(item) for item in value]
    if isinstance(value, bytes):
        return {"base64": binascii.b2a_base64(value, newline=False).decode()}
    if isinstance(value, float) and not math.isfinite(value):
        # The engine takes Python's own names for these, in quotes.
        return json.dumps(value)
    if value is None or isinstance(value, int | float | str):
        return value
    raise TypeError(f"expected a number, bytes, text or an array of them, not {value!r}")
