"""Small data sets in the publishers' formats."""

import gzip
import io
import struct
import tarfile
import zipfile

import numpy as np


def har_files(rows=(240, 60), seed=0):
    """Return HAR's files, with classes and subjects that lie apart. Lines end in the publisher's ways."""
    rng = np.random.default_rng(seed)
    centres = rng.normal(size=(6, 561))
    habits = rng.normal(size=(9, 561))
    files = {}
    for part, count, subjects in zip(("train", "test"), rows, ([1, 3, 5, 6], [2, 8]), strict=True):
        labels = rng.integers(6, size=count)
        owners = np.sort(rng.choice(subjects, count))
        values = centres[labels] + 0.5 * habits[owners] + rng.normal(size=(count, 561))
        files[f"{part}/X_{part}.txt"] = "".join(" ".join(f"{v: .7e}" for v in row) + "\r\n" for row in values)
        files[f"{part}/y_{part}.txt"] = "".join(f"{label + 1}\n" for label in labels)
        files[f"{part}/subject_{part}.txt"] = "".join(f"{owner}\r" for owner in owners)
    return {f"UCI HAR Dataset/{name}": text.encode() for name, text in files.items()}


def zipped(files):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return packed.getvalue()


def unpacked(files, folder):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def idx(array):
    return bytes([0, 0, 8, array.ndim]) + struct.pack(f">{array.ndim}I", *array.shape) + array.tobytes()


def images(count, side, channels, seed):
    """Return images and their labels. Each class is a fixed pattern under noise."""
    rng = np.random.default_rng(seed)
    patterns = np.random.default_rng(9).integers(200, size=(10, channels, side, side))
    labels = rng.integers(10, size=count)
    pixels = patterns[labels] + rng.integers(56, size=(count, channels, side, side))
    return pixels.astype("u1"), labels.astype("u1")


def mnist_files():
    files = {}
    for part, count in [("train", 300), ("t10k", 100)]:
        pixels, labels = images(count, 12, 1, count)
        files[f"{part}-images-idx3-ubyte.gz"] = gzip.compress(idx(pixels[:, 0]))
        files[f"{part}-labels.idx1-ubyte"] = idx(labels)
    return files


def cifar_archive():
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for at, name in enumerate([*(f"data_batch_{n}" for n in range(1, 6)), "test_batch"]):
            pixels, labels = images(40, 32, 3, at)
            content = np.column_stack([labels, pixels.reshape(40, -1)]).tobytes()
            member = tarfile.TarInfo(f"cifar-10-batches-bin/{name}.bin")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return packed.getvalue()
