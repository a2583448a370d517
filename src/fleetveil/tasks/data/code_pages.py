"""Refuses a folder in which the guesses at its files' encodings could make two names out of one."""

from collections.abc import Sequence
from dataclasses import dataclass

from fleetveil.errors import InputError
from fleetveil.tasks.data.sheet import comparable

# A file with few words may be in any of these, and be guessed as another.
_COMMON_CODE_PAGES = (
    *(f"cp{number}" for number in range(1250, 1259)),
    *("iso8859-2", "koi8-r", "cp874", "cp932", "euc_jp", "gb18030", "big5", "cp949"),
)


@dataclass(frozen=True)
class FileNames:
    """Those of a file's labels, clients and categories that are not plain ASCII."""

    file: str
    guessed_code_page: str | None  # None for UTF and Parquet, whose letters are certain.
    names: set[str]


def refuse_split_names(files: Sequence[FileNames]) -> None:
    """Raise `InputError` if the files' code pages differ, or if one garbles a name that UTF spells out."""
    guessed = [file for file in files if file.names and file.guessed_code_page]
    if not guessed:
        return
    first = guessed[0]
    for other in guessed:
        if other.guessed_code_page != first.guessed_code_page:
            raise InputError(
                f"task.encoding: {first.file} looks like {first.guessed_code_page} and {other.file} like "
                f"{other.guessed_code_page}, so one label could count as two. Name the files' encoding, or "
                "save them all as UTF-8."
            )

    assert first.guessed_code_page is not None
    file_of_name = {comparable(name): file.file for file in guessed for name in file.names}
    for certain in files:
        if certain.guessed_code_page:
            continue
        for name in sorted(certain.names):
            found = _misreadings(name, first.guessed_code_page) & file_of_name.keys()
            if found:
                garbled = min(found)
                raise InputError(
                    f"task.encoding: {file_of_name[garbled]} looks like {first.guessed_code_page}, but its "
                    f"{garbled!r} is then a misreading of {name!r} in {certain.file}. "
                    "Save all files as UTF-8."
                )


def _misreadings(name: str, read_as: str) -> set[str]:
    """Return what a name becomes, as it is compared, if it is saved in another code page than is read."""
    misreadings = set()
    for code_page in _COMMON_CODE_PAGES:
        try:
            saved = name.encode(code_page)
        except UnicodeError:
            continue
        misreadings.add(comparable(saved.decode(read_as, errors="backslashreplace")))
    return misreadings - {comparable(name)}
