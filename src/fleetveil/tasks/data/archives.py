"""Finds a data set's files in a folder, a zip, a tar, or an archive within either. Nothing is extracted."""

import io
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any

from fleetveil import limits
from fleetveil.errors import InputError
from fleetveil.files import read_unpacked

_DEPTH = 3
_ARCHIVES = (".zip", ".tar", ".tar.gz", ".tgz")
Member = tuple[str, Callable[[], Any]]  # A name, and what opens it.


def plain_name(name: str) -> str:
    """Mirrors of MNIST spell `-idx` as `.idx`, and some unpack it."""
    return PurePosixPath(name.replace("\\", "/")).name.lower().removesuffix(".gz").replace(".idx", "-idx")


def read_members(path: Path, names: Collection[str]) -> dict[str, bytes]:
    """The content of each named file, unpacked."""
    wanted, found = {plain_name(name): name for name in names}, {}
    try:
        for name, opener in _walk(path):
            if (own := wanted.get(plain_name(name))) and own not in found:
                with opener() as file:
                    found[own] = read_unpacked(file, f"{name} in {path}", limits.ARCHIVE_BYTES)
            if len(found) == len(wanted):
                return found
    except (OSError, EOFError, RuntimeError, zlib.error, zipfile.BadZipFile, tarfile.TarError) as error:
        raise InputError(f"task.data: {path} cannot be read ({error}). Copy or download it again.") from None
    missing = ", ".join(name for name in names if name not in found)
    raise InputError(
        f"task.data: {path} lacks {missing}. Name the publisher's archive, or its unpacked folder."
    )


def _walk(path: Path) -> Iterator[Member]:
    files = sorted(one for one in path.rglob("*") if one.is_file()) if path.is_dir() else [path]
    files = [file for file in files if not _is_litter(file.relative_to(path).as_posix())]
    archives = [file for file in files if file == path or file.name.lower().endswith(_ARCHIVES)]
    yield from ((file.name, partial(Path.open, file, "rb")) for file in files)
    for archive in archives:
        limits.check(archive.stat().st_size, limits.ARCHIVE_BYTES, f"The size of {archive}", "Unpack it.")
        with archive.open("rb") as file:
            yield from _inside(file, _DEPTH)


def _is_litter(name: str) -> bool:
    return any(part == "__MACOSX" or part.startswith("._") for part in name.split("/"))


def _inside(file: IO[bytes], depth: int) -> Iterator[Member]:
    members: list[tuple[str, int, Callable[[], Any]]]
    is_zip = zipfile.is_zipfile(file)
    file.seek(0)
    if is_zip:
        zipped = zipfile.ZipFile(file)
        members = [
            (i.filename, i.file_size, partial(zipped.open, i)) for i in zipped.infolist() if not i.is_dir()
        ]
    elif tarfile.is_tarfile(file):
        tarred = tarfile.open(fileobj=file)  # noqa: SIM115
        members = [(i.name, i.size, partial(tarred.extractfile, i)) for i in tarred if i.isfile()]
    elif file.read(2) == b"PK":
        raise zipfile.BadZipFile("it is cut short")
    else:
        return
    for name, size, opener in members:
        limits.check(size, limits.ARCHIVE_BYTES, f"The size of {name}, unpacked,", "Name another archive.")
        if not _is_litter(name):
            yield name, opener
            if depth > 1 and name.lower().endswith(_ARCHIVES):
                yield from _inside(io.BytesIO(opener().read()), depth - 1)
