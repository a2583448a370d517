"""Published data sets: where they lie, how they are fetched, and their formats."""

import hashlib
import math
import os
import struct
import urllib.request
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from http.client import HTTPException
from pathlib import Path
from urllib.parse import unquote

import numpy as np

from fleetveil import limits
from fleetveil.errors import InputError
from fleetveil.files import digest, replacing
from fleetveil.tasks.data.archives import read_members

Files = Mapping[str, bytes]
Part = tuple[np.ndarray, np.ndarray, np.ndarray]  # Inputs, labels from 0, and owners.


@dataclass(frozen=True)
class Published:
    title: str
    urls: tuple[str, ...]
    local_names: tuple[str, ...]  # That it may have in the folder FLEETVEIL_DATA.
    members: tuple[str, ...]
    is_genuine: Callable[[Path, Files], bool]
    parse: Callable[[Files], tuple[Part, Part]]  # For training and for testing.

    def nearby(self) -> str | None:
        folder = os.environ.get("FLEETVEIL_DATA")
        paths = [Path(folder).expanduser().resolve() / name for name in self.local_names] if folder else []
        return next((str(path) for path in paths if path.exists()), None)

    def files(self, path: Path) -> Files:
        if not path.exists():
            raise InputError(f"task.data: {path} does not exist. Name the archive or folder of {self.title}.")
        return _read(path, self.members)

    @lru_cache(maxsize=8)  # noqa: B019
    def fingerprint(self, path: Path) -> str:
        """Of the content, so that a zip and its unpacked folder share their cells."""
        return digest([hashlib.sha256(self.files(path)[name]).hexdigest() for name in self.members])

    def download(self, folder: Path) -> None:
        for url in self.urls:
            path = folder / unquote(url.rpartition("/")[2])
            try:
                with urllib.request.urlopen(url, timeout=30) as source, replacing(path) as draft:
                    draft.write_bytes(source.read(limits.ARCHIVE_BYTES))
            except (urllib.error.URLError, HTTPException, TimeoutError, ConnectionError) as error:
                raise InputError(f"{self.title} could not be downloaded ({error}). {self._by_hand}") from None
        try:
            genuine = self.is_genuine(folder, read_members(folder, self.members))
        except InputError:
            genuine = False
        if not genuine:
            raise InputError(
                f"What was downloaded is not {self.title}: its checksum differs. {self._by_hand}"
            )

    @property
    def _by_hand(self) -> str:
        return (
            f"Get {' and '.join(self.urls)} on another machine. Name the copy by task.data=PATH, or put "
            f"it at DIR/{self.local_names[0]} and set FLEETVEIL_DATA=DIR."
        )


_read = lru_cache(maxsize=1)(read_members)


def _numbers(files: Files, name: str) -> np.ndarray:
    """The publisher's own files end their lines in three ways."""
    with warnings.catch_warnings(action="error"):
        try:
            values = np.fromstring(files[name].decode("utf-8-sig"), sep=" ")
        except (ValueError, DeprecationWarning):
            values = np.array([np.nan])
    if not np.isfinite(values).all():
        raise InputError(f"task.data: {name} holds something other than numbers. Get the data set again.")
    return np.asarray(values)


HAR_FEATURES, HAR_CLASSES = 561, 6


def _parse_har(files: Files) -> tuple[Part, Part]:
    def part(name: str) -> Part:
        values, labels, subjects = (_numbers(files, f"{kind}_{name}.txt") for kind in ("X", "y", "subject"))
        fits = len(values) == HAR_FEATURES * len(labels) == HAR_FEATURES * len(subjects) > 0
        if not fits or not np.isin(labels, range(1, HAR_CLASSES + 1)).all():
            raise InputError(
                f"task.data: X_{name}.txt, y_{name}.txt and subject_{name}.txt must have the same rows, with "
                f"{HAR_FEATURES} features and labels from 1 to {HAR_CLASSES}. Get the data set again."
            )
        return values.reshape(-1, HAR_FEATURES), labels.astype(int) - 1, subjects.astype(int)

    return part("train"), part("test")


def har_subjects(files: Files) -> int:
    return len(np.unique(_numbers(files, "subject_train.txt")))


def _checksum(files: Files, words: bool) -> str:
    """With `words`, white space does not count."""
    found = hashlib.sha256()
    for name in sorted(files):
        found.update(b" ".join(files[name].split()) if words else files[name])
    return found.hexdigest()


HAR = Published(
    "UCI HAR",
    ("https://archive.ics.uci.edu/static/public/240/human+activity+recognition+using+smartphones.zip",),
    ("human+activity+recognition+using+smartphones.zip", "UCI HAR Dataset.zip", "UCI HAR Dataset"),
    tuple(f"{kind}_{part}.txt" for part in ("train", "test") for kind in ("X", "y", "subject")),
    lambda _, files: (
        _checksum(files, words=True) == "00655c18270e9693b64d2db5c8ee5b5d5e51ffe06a6e990a3bc8f2ef3cec2a46"
    ),
    _parse_har,
)


def read_idx(content: bytes, name: str, dimensions: int) -> np.ndarray:
    """An IDX file of unsigned bytes."""
    header = 4 + 4 * dimensions
    if len(content) >= header and content[:4] == bytes([0, 0, 8, dimensions]):
        shape = struct.unpack_from(f">{dimensions}I", content, 4)
        if math.prod(shape) == len(content) - header > 0:
            return np.frombuffer(content, np.uint8, offset=header).reshape(shape)
    raise InputError(f"task.data: {name} is not a whole IDX file of {dimensions} dimensions. Get it again.")


def _labelled(name: str, images: np.ndarray, labels: np.ndarray) -> Part:
    if len(images) != len(labels) or labels.max() > 9:
        raise InputError(f"task.data: {name} must have one label from 0 to 9 for each image. Get it again.")
    return images, labels.astype(int), np.zeros(len(labels), dtype=int)


def _parse_mnist(files: Files) -> tuple[Part, Part]:
    def part(images: str, labels: str) -> Part:
        return _labelled(
            labels, read_idx(files[images], images, 3)[..., None], read_idx(files[labels], labels, 1)
        )

    return part(*_MNIST_FILES[:2]), part(*_MNIST_FILES[2:])


_MNIST_FILES = tuple(
    f"{part}-{kind}-ubyte" for part in ("train", "t10k") for kind in ("images-idx3", "labels-idx1")
)
MNIST = Published(
    "MNIST",
    tuple(f"https://storage.googleapis.com/cvdf-datasets/mnist/{name}.gz" for name in _MNIST_FILES),
    ("mnist", "MNIST"),
    _MNIST_FILES,
    lambda _, files: (
        _checksum(files, words=False) == "5f617ad9c21210b06a84523faa989821d0a8990220a212a11ee8fb720bfd5317"
    ),
    _parse_mnist,
)


def _parse_cifar(files: Files) -> tuple[Part, Part]:
    """The binary version: a label byte, then 32 × 32 of red, green and blue. The Python one is a pickle."""

    def part(*names: str) -> Part:
        for name in names:
            if not files[name] or len(files[name]) % 3073:
                raise InputError(f"task.data: {name} is not made of records of 3,073 bytes. Get it again.")
        records = np.frombuffer(b"".join(files[name] for name in names), np.uint8).reshape(-1, 3073)
        return _labelled(names[0], records[:, 1:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1), records[:, 0])

    return part(*_CIFAR_FILES[:-1]), part(_CIFAR_FILES[-1])


_CIFAR_FILES = (*(f"data_batch_{at}.bin" for at in range(1, 6)), "test_batch.bin")
_CIFAR_ARCHIVE = "cifar-10-binary.tar.gz"
CIFAR10 = Published(
    "CIFAR-10 (binary version)",
    (f"https://www.cs.toronto.edu/~kriz/{_CIFAR_ARCHIVE}",),
    (_CIFAR_ARCHIVE, "cifar-10-batches-bin", "cifar10"),
    _CIFAR_FILES,
    lambda folder, _: (
        hashlib.sha256((folder / _CIFAR_ARCHIVE).read_bytes()).hexdigest()
        == "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd"
    ),
    _parse_cifar,
)
