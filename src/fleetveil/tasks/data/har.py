"""UCI HAR: activities of daily life, from the inertial sensors of a phone (Anguita and others, 2013)."""

import hashlib
import warnings

import numpy as np

from fleetveil.errors import InputError
from fleetveil.tasks.data.published import Download, Files, Part, Published

FEATURES = 561
CLASSES = 6
TRAINING_SUBJECTS = 21
_ARCHIVE = "human+activity+recognition+using+smartphones.zip"
_CONTENT_SHA256 = "00655c18270e9693b64d2db5c8ee5b5d5e51ffe06a6e990a3bc8f2ef3cec2a46"


def _numbers(files: Files, name: str) -> np.ndarray:
    """Return a file's numbers as one vector. Lines are ignored, as the publisher ends them in three ways."""
    refusal = InputError(f"task.data: {name} holds something other than numbers. Get the data set again.")
    try:
        with warnings.catch_warnings(action="error"):  # Some versions of NumPy only warn of a word.
            values = np.fromstring(files[name].decode("utf-8-sig"), sep=" ")
    except (ValueError, DeprecationWarning):
        raise refusal from None
    if not np.isfinite(values).all():
        raise refusal
    return np.asarray(values)


def _parse_part(files: Files, part: str) -> Part:
    values = _numbers(files, f"X_{part}.txt")
    labels = _numbers(files, f"y_{part}.txt")
    subjects = _numbers(files, f"subject_{part}.txt")
    rows = len(labels)
    sizes_agree = rows > 0 and len(subjects) == rows and len(values) == FEATURES * rows
    if not sizes_agree or not np.isin(labels, range(1, CLASSES + 1)).all():
        raise InputError(
            f"task.data: X_{part}.txt, y_{part}.txt and subject_{part}.txt must have the same rows, with "
            f"{FEATURES} features and labels from 1 to {CLASSES}. Get the data set again."
        )
    return Part(values.reshape(rows, FEATURES), labels.astype(int) - 1, subjects.astype(int))


def _parse(files: Files) -> tuple[Part, Part]:
    return _parse_part(files, "train"), _parse_part(files, "test")


def _is_genuine(files: Files) -> bool:
    """Return whether the files hold the published numbers, whatever white space lies between them."""
    checksum = hashlib.sha256()
    for name in sorted(files):
        checksum.update(b" ".join(files[name].split()))
    return checksum.hexdigest() == _CONTENT_SHA256


def count_training_subjects(files: Files) -> int:
    """Return the number of people who recorded the training set."""
    return len(np.unique(_numbers(files, "subject_train.txt")))


HAR = Published(
    title="UCI HAR",
    downloads=(Download(f"https://archive.ics.uci.edu/static/public/240/{_ARCHIVE}"),),
    local_names=(_ARCHIVE, "UCI HAR Dataset.zip", "UCI HAR Dataset"),
    members=(
        "X_train.txt",
        "y_train.txt",
        "subject_train.txt",
        "X_test.txt",
        "y_test.txt",
        "subject_test.txt",
    ),
    parse=_parse,
    is_genuine=_is_genuine,
)
