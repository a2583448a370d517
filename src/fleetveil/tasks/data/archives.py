"""Finds a data set's files in a folder, a zip, a tar, or an archive within either. Nothing is extracted."""

import io
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any

from fleetveil import limits
from fleetveil.errors import InputError
from fleetveil.files import read_unpacked

_DEEPEST_NESTING = 3
_ARCHIVE_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz")
_DAMAGE = (OSError, EOFError, RuntimeError, zlib.error, zipfile.BadZipFile, tarfile.TarError)


@dataclass(frozen=True)
class _Member:
    """A member is a file in a folder or in an archive."""

    name: str
    size_bytes: int
    open: Callable[[], Any]


def read_members(path: Path, names: Collection[str]) -> dict[str, bytes]:
    """Return the content of each named file, unpacked. The first file of a name is taken, at any depth."""
    wanted = {_comparable(name): name for name in names}
    found = {}
    try:
        for member in _walk(path):
            name = wanted.pop(_comparable(member.name), None)
            if name is not None:
                with member.open() as file:
                    found[name] = read_unpacked(file, f"{member.name} in {path}", limits.ARCHIVE_BYTES)
            if not wanted:
                return found
    except _DAMAGE as error:
        raise InputError(f"task.data: {path} cannot be read ({error}). Copy or download it again.") from None
    missing = ", ".join(wanted.values())
    raise InputError(
        f"task.data: {path} lacks {missing}. Name the publisher's archive, or its unpacked folder."
    )


def _comparable(name: str) -> str:
    """Return a file's name as it is compared. Mirrors of MNIST spell `-idx` as `.idx`, and some unpack it."""
    last_part = PurePosixPath(name.replace("\\", "/")).name
    return last_part.lower().removesuffix(".gz").replace(".idx", "-idx")


def _walk(path: Path) -> Iterator[_Member]:
    """Yield the files at a path, and then those in its archives."""
    if path.is_dir():
        entries = sorted(entry for entry in path.rglob("*") if entry.is_file())
        files = [file for file in entries if not _is_macos_metadata(file.relative_to(path).as_posix())]
        archives = [file for file in files if file.name.lower().endswith(_ARCHIVE_SUFFIXES)]
    else:
        files = [path]
        archives = [path]
    for file in files:
        yield _Member(file.name, file.stat().st_size, partial(Path.open, file, "rb"))
    for archive in archives:
        limits.check(archive.stat().st_size, limits.ARCHIVE_BYTES, f"The size of {archive}", "Unpack it.")
        with archive.open("rb") as opened:
            yield from _walk_archive(opened, depth=1)


def _is_macos_metadata(name: str) -> bool:
    return any(part == "__MACOSX" or part.startswith("._") for part in name.split("/"))


def _walk_archive(archive: IO[bytes], depth: int) -> Iterator[_Member]:
    """Yield the files in an archive, and in the archives that it holds."""
    for member in _list_archive(archive):
        what = f"The size of {member.name}, unpacked,"
        limits.check(member.size_bytes, limits.ARCHIVE_BYTES, what, "Name another archive.")
        if _is_macos_metadata(member.name):
            continue
        yield member
        if depth < _DEEPEST_NESTING and member.name.lower().endswith(_ARCHIVE_SUFFIXES):
            yield from _walk_archive(io.BytesIO(member.open().read()), depth + 1)


def _list_archive(archive: IO[bytes]) -> list[_Member]:
    """Return the files in a zip or a tar. Any other file has none."""
    is_zip = zipfile.is_zipfile(archive)
    archive.seek(0)
    if is_zip:
        zipped = zipfile.ZipFile(archive)
        entries = [entry for entry in zipped.infolist() if not entry.is_dir()]
        return [_Member(entry.filename, entry.file_size, partial(zipped.open, entry)) for entry in entries]
    if tarfile.is_tarfile(archive):
        tarred = tarfile.open(fileobj=archive)  # noqa: SIM115 (its members are opened later)
        files = [entry for entry in tarred if entry.isfile()]
        return [_Member(entry.name, entry.size, partial(tarred.extractfile, entry)) for entry in files]
    if archive.read(2) == b"PK":
        raise zipfile.BadZipFile("it is cut short")
    return []
