"""Atomic writes and locks, so that a reader never meets half a file; and reading users' files."""

import bz2
import fcntl
import gzip
import hashlib
import json
import math
import os
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from fleetveil import limits
from fleetveil.errors import InputError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a path to write, which takes the place of `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        yield draft
        with draft.open("rb") as written:
            os.fsync(written.fileno())  # Or a power cut could leave the new name on an empty file.
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")


def decode(raw: bytes) -> str:
    """Text as editors and spreadsheets save it: UTF-8, UTF-16 with its mark, or else Windows' code page."""
    try:
        return raw.decode("utf-16" if raw[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except UnicodeDecodeError:
        return raw.decode("cp1252", errors="replace")


def read_unpacked(file: IO[bytes], name: object, limit: int) -> bytes:
    """The content, through gzip or bzip2 if it is packed so, whatever the file is called."""
    try:
        magic = file.read(4)
        file.seek(0)
        packed = magic[:2] == b"\x1f\x8b" or (magic[:3] == b"BZh" and magic[3:].isdigit())
        unpacker: Any = bz2.BZ2File if magic[:1] == b"B" else gzip.open
        source = unpacker(file) if packed else file
        parts, size = [], 0
        while part := source.read(2**24):
            parts.append(part)
            size += len(part)
            limits.check(size, limit, f"The number of bytes in {name}", "Use a part of it.")
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{name} cannot be read ({error}). Copy or download it again.") from None
    return b"".join(parts)


def read_file(path: Path, limit: int) -> bytes:
    try:
        file = path.open("rb")
    except OSError as error:
        raise InputError(f"{path} cannot be opened: {error.strerror}. Check the path.") from None
    with file:
        limits.check(path.stat().st_size, limit, f"The number of bytes in {path}", "Use a part of it.")
        return read_unpacked(file, path, limit)


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]


def content_digest(paths: Iterable[Path]) -> str:
    hashes = []
    for path in sorted(paths):
        with path.open("rb") as file:
            hashes.append(hashlib.file_digest(file, "sha256").hexdigest())
    return digest(hashes)


def strict_json(value: Any, indent: int | None = 1) -> str:
    """JSON that any parser reads: infinity is the string "inf", and NaN is null."""
    return json.dumps(_strict(value), indent=indent, ensure_ascii=False, allow_nan=False)


def write_json(path: Path, value: Any, indent: int | None = 1) -> None:
    write_text(path, strict_json(value, indent) + "\n")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_text(encoding="utf-8"))
    except ValueError as error:
        raise InputError(f"{path} is damaged ({error}). Delete its folder and run again.") from error


def _strict(value: Any) -> Any:
    if hasattr(value, "tolist"):  # NumPy's.
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value


@contextmanager
def locked(path: Path, refusal: str | None = None) -> Iterator[None]:
    """Holds a lock that ends with the process. Waits for it, unless given a message to refuse with."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as handle:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | (fcntl.LOCK_NB if refusal else 0))
        except BlockingIOError:
            raise InputError(refusal) from None
        yield


def is_locked(path: Path) -> bool:
    try:
        with path.open() as handle:
            fcntl.flock(handle, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False
