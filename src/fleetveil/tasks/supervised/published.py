"""The tasks on published data: `har`, `mnist` and `cifar10`."""

from dataclasses import replace
from pathlib import Path
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from fleetveil.errors import InputError
from fleetveil.registry import DottedValues, KeyValues
from fleetveil.streams import stream
from fleetveil.tasks.data import coates, har, images
from fleetveil.tasks.data.published import Published
from fleetveil.tasks.data.samples import TEST, TRAIN, VALIDATION, Samples, split_by_block
from fleetveil.tasks.supervised.settings import Perceptron, Softmax, Supervised
from fleetveil.tasks.task import TASKS

_VALIDATION_SHARE = 0.1  # Of the publisher's training set.


class OnPublishedData(Supervised):
    """This task's data set is downloaded, unless the user has a copy."""

    dataset: ClassVar[Published]

    def usual(self, own_map: bool) -> DottedValues:
        return {"task.data": self.dataset.local_copy()}

    def download_key(self) -> KeyValues | None:
        return None if self.data else {"title": self.dataset.title}

    def download(self, folder: Path) -> None:
        self.dataset.download(folder)

    def data_key(self) -> KeyValues:
        return {"content": self.dataset.fingerprint(Path(self.data)) if self.data else None}

    def read(self, downloaded: Path | None) -> Samples:
        """Return the samples under the publisher's split into training and test sets."""
        path = downloaded or Path(self.data or "")
        train, test = self.dataset.parse(self.dataset.files(path))
        if train.inputs.shape[1:] != test.inputs.shape[1:]:
            raise InputError(
                f"task.data: the training and test samples in {path} differ in size. Get it again."
            )
        return Samples(
            features=np.concatenate([train.inputs, test.inputs]),
            labels=np.concatenate([train.labels, test.labels]),
            owners=np.concatenate([train.owners, test.owners]),
            parts=np.repeat([TRAIN, TEST], [len(train.labels), len(test.labels)]),
        )


@TASKS.register
class Har(OnPublishedData, Perceptron):
    """Six activities from 561 inertial features (UCI HAR), with the identity study's MLP."""

    name = "har"
    dataset = har.HAR
    classes = har.CLASSES
    usual_rows = 6600

    partition: Literal["dirichlet", "iid", "pathological", "quantity", "feature", "subject"] = "dirichlet"
    """The training rows are shared out among the clients by this rule: `dirichlet`, `iid`, `pathological`,
    `quantity`, `feature`, or by the `subject` who recorded them."""

    def shape(self) -> tuple[int, int]:
        return har.FEATURES, har.CLASSES

    def _subjects(self) -> int:
        if not self.data:
            return har.TRAINING_SUBJECTS
        return har.count_training_subjects(self.dataset.files(Path(self.data)))

    def usual(self, own_map: bool) -> DottedValues:
        clients = self._subjects() if self.partition == "subject" else 10
        return super().usual(own_map) | {"federation.clients": clients, "federation.rounds": 20}

    def check(self, clients: int) -> list[str]:
        if self.partition == "subject" and clients > self._subjects():
            raise InputError(
                f"task.partition=subject has {self._subjects()} subjects. Lower federation.clients."
            )
        return []

    def prepare(self, folder: Path, downloaded: Path | None) -> None:
        samples = self.read(downloaded)
        train = samples.parts == TRAIN
        # A window overlaps the next by half, so validation rows come in blocks, with a row's gap.
        samples.parts[train] = split_by_block(
            samples.owners[train], _VALIDATION_SHARE, test_share=0, block_rows=40, gap_rows=1
        )
        samples.standardised().save(folder)


class Images(OnPublishedData, Softmax):
    """Clients learn from Coates features of images, which the data stage computes once."""

    classes = images.CLASSES

    partition: Literal["dirichlet", "iid", "pathological", "quantity", "feature"] = "dirichlet"
    """The training rows are shared out among the clients by this rule: `dirichlet`, `iid`, `pathological`,
    `quantity` or `feature`."""
    alpha: float = Field(default=0.5, ge=1e-3)
    """The `dirichlet` and `quantity` partitions draw the clients' shares with this concentration α. A smaller
    α makes the clients differ more."""
    centroids: int = Field(default=256, ge=2, le=4096)
    """The image features compare each patch with this many k-means centroids."""
    pools: int = Field(default=2, ge=1, le=4)
    """The image features are summed over a grid with this many regions on each side."""
    components: int = Field(default=128, ge=1)
    """The model reads this many principal components of the image features."""

    @model_validator(mode="after")
    def _enough_to_project(self) -> Self:
        if self.components > self.centroids * self.pools**2:
            raise ValueError("components must be at most centroids × pools²")
        return self

    def shape(self) -> tuple[int, int]:
        return self.components, images.CLASSES

    def usual(self, own_map: bool) -> DottedValues:
        return super().usual(own_map) | {
            "federation.clients": 1000,
            "federation.rounds": 150,
            "strategy.learning_rate": 0.03,
        }

    def data_key(self) -> KeyValues:
        return super().data_key() | self.model_dump(include={"centroids", "pools", "components"})

    def prepare(self, folder: Path, downloaded: Path | None) -> None:
        samples = self.read(downloaded)
        least_pixels = coates.PATCH_PIXELS + self.pools
        if min(samples.features.shape[1:3]) < least_pixels:
            raise InputError(f"task.data: the images are smaller than {least_pixels} pixels a side.")
        training_rows = stream(0, "split").permutation(np.flatnonzero(samples.parts == TRAIN))
        held_out = max(int(_VALIDATION_SHARE * len(training_rows)), 1)
        samples.parts[training_rows[:held_out]] = VALIDATION
        features = coates.features(
            samples.features, samples.parts == TRAIN, self.centroids, self.pools, self.components
        )
        replace(samples, features=features).standardised().save(folder)


@TASKS.register
class Mnist(Images):
    """Handwritten digits, or any data in MNIST's four files: logistic regression on Coates features."""

    name = "mnist"
    dataset = images.MNIST


@TASKS.register
class Cifar10(Images):
    """CIFAR-10, from its binary version: logistic regression on Coates features."""

    name = "cifar10"
    dataset = images.CIFAR10

    centroids: int = Field(default=512, ge=2, le=4096)
    """The image features compare each patch with this many k-means centroids."""
    pools: int = Field(default=3, ge=1, le=4)
    """The image features are summed over a grid with this many regions on each side."""
    components: int = Field(default=384, ge=1)
    """The model reads this many principal components of the image features."""
