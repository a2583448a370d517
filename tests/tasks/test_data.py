"""Published data sets: finding, fetching and refusing them."""

import gzip
import hashlib
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from fleetveil import limits
from fleetveil.engine.plan import Plan
from fleetveil.errors import InputError
from fleetveil.tasks.data.archives import read_members
from fleetveil.tasks.data.har import HAR
from fleetveil.tasks.data.images import CIFAR10, MNIST
from fleetveil.tasks.data.published import Download
from fleetveil.tasks.data.samples import Samples
from fleetveil.tasks.supervised.published import Har
from tests.tasks import made_up

FILES = made_up.har_files((40, 12))


@pytest.mark.slow
def test_a_zip_a_nested_zip_and_a_folder_are_the_same_data(tmp_path):
    litter = {"__MACOSX/UCI HAR Dataset/train/._X_train.txt": b"\0", "__MACOSX/X_test.txt": b"\0"}
    inner = made_up.zipped(litter | FILES)
    (tmp_path / "plain.zip").write_bytes(inner)
    (tmp_path / "outer é").write_bytes(
        made_up.zipped({"UCI HAR Dataset.names": b"", "UCI HAR Dataset.zip": inner})
    )
    made_up.unpacked(litter | FILES, tmp_path / "folder")
    made_up.unpacked({"UCI HAR Dataset.zip": inner}, tmp_path / "half unpacked")
    names = ("plain.zip", "outer é", "folder", "folder/UCI HAR Dataset", "half unpacked")
    cells = {
        Plan.make("cell", ["task=har", "link=ideal", f"task.data={tmp_path / name}"]).cells[0].name
        for name in names
    }
    assert len(cells) == 1
    Har(data=str(tmp_path / "outer é")).prepare(tmp_path, None)
    samples = Samples.load(tmp_path)
    assert (samples.features.shape, set(samples.owners)) == ((52, 561), {1, 2, 3, 5, 6, 8})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda: made_up.zipped(FILES)[:-2000], "cannot be read"),
        (lambda: b"<html>404</html>", "lacks X_train.txt"),
        (lambda: made_up.zipped({k: v for k, v in FILES.items() if "y_test" not in k}), "lacks y_test.txt"),
        (
            lambda: made_up.zipped(FILES | {"UCI HAR Dataset/test/y_test.txt": b"1\n2\n"}),
            "must have the same rows",
        ),
        (
            lambda: made_up.zipped(FILES | {"UCI HAR Dataset/test/y_test.txt": b"1\nsit\n"}),
            "other than numbers",
        ),
    ],
)
def test_a_wrong_archive_is_named(tmp_path, content, message):
    (tmp_path / "har.zip").write_bytes(content())
    with pytest.raises(InputError, match=message):
        Har(data=str(tmp_path / "har.zip")).prepare(tmp_path, None)


@pytest.mark.parametrize("name", ["a.txt", "a.txt.gz"])
def test_an_archive_that_unpacks_beyond_the_limit_is_refused(tmp_path, monkeypatch, name):
    monkeypatch.setattr(limits, "ARCHIVE_BYTES", 10_000)
    content = gzip.compress(bytes(50_000)) if name.endswith("gz") else bytes(50_000)
    (tmp_path / "bomb.zip").write_bytes(made_up.zipped({name: content}))
    with pytest.raises(InputError, match="above fleetveil's limit of 10,000"):
        read_members(tmp_path / "bomb.zip", ["a.txt"])


def test_a_download_is_checked_by_its_content(tmp_path, serve):
    source = replace(HAR, downloads=(Download(serve("har.zip", made_up.zipped(FILES))),))
    folder = tmp_path / "download"
    with pytest.raises(InputError, match="is not UCI HAR: its checksum differs"):
        source.download(folder)
    assert list(folder.iterdir()) == []
    replace(source, is_genuine=lambda files: len(files) == 6).download(folder)
    Har().prepare(tmp_path, folder)
    assert len(Samples.load(tmp_path).labels) == 52


def test_a_download_is_checked_by_the_archives_checksum(tmp_path, serve):
    archive = made_up.cifar_archive()
    url = serve("cifar.tar.gz", archive)
    folder = tmp_path / "download"
    with pytest.raises(InputError, match=r"is not CIFAR-10.*its checksum differs"):
        replace(CIFAR10, downloads=(CIFAR10.downloads[0]._replace(url=url),)).download(folder)
    assert list(folder.iterdir()) == []
    replace(CIFAR10, downloads=(Download(url, hashlib.sha256(archive).hexdigest()),)).download(folder)
    assert (folder / "cifar.tar.gz").read_bytes() == archive
    assert (folder / "cifar.tar.gz").stat().st_mode == (tmp_path / "site/cifar.tar.gz").stat().st_mode


def test_a_failed_download_says_where_to_put_the_data(tmp_path, serve):
    source = replace(HAR, downloads=(Download(serve("har.zip", b"") + ".missing"),))
    with pytest.raises(InputError, match=r"could not be downloaded.*task\.data=PATH.*FLEETVEIL_DATA=DIR"):
        source.download(tmp_path / "download")


def test_only_data_that_is_nowhere_near_is_downloaded(tmp_path, monkeypatch):
    monkeypatch.setenv("FLEETVEIL_DATA", str(tmp_path))
    plan = partial(Plan.make, "cell", ["task=har", "link=ideal", "seed=0,1"])
    assert [step.stage.name for step in plan().steps.values()].count("download") == 1
    (tmp_path / "UCI HAR Dataset.zip").write_bytes(made_up.zipped(FILES))
    assert {step.stage.name for step in plan().steps.values()} == {
        "data",
        "train",
        "account",
        "audit",
        "canaries",
        "cell",
    }


@pytest.mark.parametrize(
    ("dataset", "name", "rows"), [(HAR, "UCI HAR Dataset.zip", 7352), (MNIST, "mnist", 60_000)]
)
def test_the_real_data_has_its_checksum(real_data, dataset, name, rows):
    files = dataset.files(real_data(name))
    train, _ = dataset.parse(files)
    assert dataset.is_genuine(files)
    assert len(train.labels) == rows


def test_cifar_records_are_planes_of_red_green_and_blue():
    record = bytes([7]) + bytes([1] * 1024 + [2] * 1024 + [3] * 1023 + [9])
    (images, labels, _), _ = CIFAR10.parse(dict.fromkeys(CIFAR10.members, record))
    assert (images.shape, labels.tolist()) == ((5, 32, 32, 3), [7] * 5)
    np.testing.assert_array_equal(images[0, [0, 31], [0, 31]], [[1, 2, 3], [1, 2, 9]])
