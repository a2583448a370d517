"""MNIST and CIFAR-10, as bytes of shape (count, height, width, channels)."""

import hashlib
import math
import struct
from collections.abc import Sequence

import numpy as np

from fleetveil.errors import InputError
from fleetveil.tasks.data.published import Download, Files, Part, Published

CLASSES = 10

_IDX_UNSIGNED_BYTE = 8
_MNIST_TRAINING_FILES = ("train-images-idx3-ubyte", "train-labels-idx1-ubyte")
_MNIST_TEST_FILES = ("t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte")
_MNIST_FILES = _MNIST_TRAINING_FILES + _MNIST_TEST_FILES
_MNIST_CONTENT_SHA256 = "5f617ad9c21210b06a84523faa989821d0a8990220a212a11ee8fb720bfd5317"
_MNIST_SERVER = "https://storage.googleapis.com/cvdf-datasets/mnist"

_CIFAR_TRAINING_FILES = tuple(f"data_batch_{number}.bin" for number in range(1, 6))
_CIFAR_TEST_FILES = ("test_batch.bin",)
_CIFAR_ARCHIVE = "cifar-10-binary.tar.gz"
_CIFAR_ARCHIVE_SHA256 = "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd"
_CIFAR_RECORD_BYTES = 1 + 3 * 32 * 32


def _labelled(name: str, images: np.ndarray, labels: np.ndarray) -> Part:
    """Return the images as a part with a single owner."""
    if len(images) != len(labels) or labels.max() >= CLASSES:
        raise InputError(f"task.data: {name} must have one label from 0 to 9 for each image. Get it again.")
    return Part(images, labels.astype(int), owners=np.zeros(len(labels), dtype=int))


def read_idx(content: bytes, name: str, dimensions: int) -> np.ndarray:
    """Return the array in an IDX file of unsigned bytes."""
    magic = bytes([0, 0, _IDX_UNSIGNED_BYTE, dimensions])
    header_bytes = len(magic) + 4 * dimensions
    if len(content) > header_bytes and content.startswith(magic):
        shape = struct.unpack_from(f">{dimensions}I", content, len(magic))
        if math.prod(shape) == len(content) - header_bytes:
            return np.frombuffer(content, np.uint8, offset=header_bytes).reshape(shape)
    raise InputError(f"task.data: {name} is not a whole IDX file of {dimensions} dimensions. Get it again.")


def _parse_mnist_part(files: Files, images_name: str, labels_name: str) -> Part:
    images = read_idx(files[images_name], images_name, dimensions=3)
    labels = read_idx(files[labels_name], labels_name, dimensions=1)
    return _labelled(labels_name, images[..., np.newaxis], labels)


def _parse_mnist(files: Files) -> tuple[Part, Part]:
    return _parse_mnist_part(files, *_MNIST_TRAINING_FILES), _parse_mnist_part(files, *_MNIST_TEST_FILES)


def _is_mnist(files: Files) -> bool:
    content = b"".join(files[name] for name in sorted(files))
    return hashlib.sha256(content).hexdigest() == _MNIST_CONTENT_SHA256


MNIST = Published(
    title="MNIST",
    downloads=tuple(Download(f"{_MNIST_SERVER}/{name}.gz") for name in _MNIST_FILES),
    local_names=("mnist", "MNIST"),
    members=_MNIST_FILES,
    parse=_parse_mnist,
    is_genuine=_is_mnist,
)


def _parse_cifar_part(files: Files, names: Sequence[str]) -> Part:
    """Return the batches' records, each of which is a label and then planes of red, green and blue."""
    for name in names:
        if not files[name] or len(files[name]) % _CIFAR_RECORD_BYTES:
            raise InputError(
                f"task.data: {name} is not made of records of {_CIFAR_RECORD_BYTES:,} bytes. Get it again."
            )
    content = b"".join(files[name] for name in names)
    records = np.frombuffer(content, np.uint8).reshape(-1, _CIFAR_RECORD_BYTES)
    planes = records[:, 1:].reshape(-1, 3, 32, 32)
    return _labelled(names[0], planes.transpose(0, 2, 3, 1), records[:, 0])


def _parse_cifar(files: Files) -> tuple[Part, Part]:
    return _parse_cifar_part(files, _CIFAR_TRAINING_FILES), _parse_cifar_part(files, _CIFAR_TEST_FILES)


# The publisher's Python version is a pickle, which could run code when it is loaded.
CIFAR10 = Published(
    title="CIFAR-10 (binary version)",
    downloads=(Download(f"https://www.cs.toronto.edu/~kriz/{_CIFAR_ARCHIVE}", _CIFAR_ARCHIVE_SHA256),),
    local_names=(_CIFAR_ARCHIVE, "cifar-10-batches-bin", "cifar10"),
    members=_CIFAR_TRAINING_FILES + _CIFAR_TEST_FILES,
    parse=_parse_cifar,
)
