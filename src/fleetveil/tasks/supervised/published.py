"""The tasks on published data: `har`, `mnist` and `cifar10`."""

from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from fleetveil.errors import InputError
from fleetveil.streams import stream
from fleetveil.tasks.data import coates, published
from fleetveil.tasks.data.published import Published
from fleetveil.tasks.data.samples import TEST, TRAIN, VALIDATION, Samples, split_by_block
from fleetveil.tasks.supervised.settings import Perceptron, Softmax, Supervised
from fleetveil.tasks.task import TASKS

_VALIDATION_SHARE, _HAR_SUBJECTS = 0.1, 21


class OnPublishedData(Supervised):
    dataset: ClassVar[Published]

    def usual(self, own_map: bool) -> dict[str, Any]:
        return {"task.data": self.dataset.nearby()}

    def download_key(self) -> dict[str, Any] | None:
        return None if self.data else {"title": self.dataset.title}

    def download(self, folder: Path) -> None:
        self.dataset.download(folder)

    def data_key(self) -> dict[str, Any]:
        return {"content": self.dataset.fingerprint(Path(self.data)) if self.data else None}

    def read(self, downloaded: Path | None) -> Samples:
        """With the publisher's split."""
        train, test = self.dataset.parse(self.dataset.files(downloaded or Path(self.data or "")))
        if train[0].shape[1:] != test[0].shape[1:]:
            raise InputError(
                f"task.data: the training and test samples in {self.data} differ in size. Get it again."
            )
        parts = np.repeat([TRAIN, TEST], [len(train[0]), len(test[0])])
        features, labels, owners = map(np.concatenate, zip(train, test, strict=True))
        return Samples(features, labels, owners, parts)


@TASKS.register
class Har(OnPublishedData, Perceptron):
    """Six activities from 561 inertial features (UCI HAR), with the identity paper's MLP."""

    name = "har"
    dataset, classes, usual_rows = published.HAR, published.HAR_CLASSES, 6600

    partition: Literal["dirichlet", "iid", "pathological", "quantity", "feature", "subject"] = "dirichlet"
    """`dirichlet` label skew, `iid`, `pathological`, `quantity` skew, `feature` skew, or by real
    `subject`."""

    def shape(self) -> tuple[int, int]:
        return published.HAR_FEATURES, published.HAR_CLASSES

    def _subjects(self) -> int:
        return published.har_subjects(self.dataset.files(Path(self.data))) if self.data else _HAR_SUBJECTS

    def usual(self, own_map: bool) -> dict[str, Any]:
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
        # A window overlaps the next by half, so validation rows come in runs, with a row's gap.
        samples.parts[train] = split_by_block(samples.owners[train], _VALIDATION_SHARE, 0, block=40, gap=1)
        samples.standardised().save(folder)


class Images(OnPublishedData, Softmax):
    classes = 10

    partition: Literal["dirichlet", "iid", "pathological", "quantity", "feature"] = "dirichlet"
    """`dirichlet` label skew, `iid`, `pathological`, `quantity` skew or `feature` skew."""
    alpha: float = Field(default=0.5, ge=1e-3)
    """Dirichlet concentration of the `dirichlet` and `quantity` partitions. Less is more skewed."""
    centroids: int = Field(default=256, ge=2, le=4096)
    """Of the dictionary of patches."""
    pools: int = Field(default=2, ge=1, le=4)
    """Activations are summed over a grid of this many regions a side."""
    components: int = Field(default=128, ge=1)
    """Principal components that are kept."""

    @model_validator(mode="after")
    def _enough_to_project(self) -> Self:
        if self.components > self.centroids * self.pools**2:
            raise ValueError("components must be at most centroids × pools²")
        return self

    def shape(self) -> tuple[int, int]:
        return self.components, 10

    def usual(self, own_map: bool) -> dict[str, Any]:
        return super().usual(own_map) | {
            "federation.clients": 1000,
            "federation.rounds": 150,
            "strategy.learning_rate": 0.03,
        }

    def data_key(self) -> dict[str, Any]:
        return super().data_key() | self.model_dump(include={"centroids", "pools", "components"})

    def prepare(self, folder: Path, downloaded: Path | None) -> None:
        images = self.read(downloaded)
        parts, train = images.parts, np.flatnonzero(images.parts == TRAIN)
        if min(images.features.shape[1:3]) < coates.PATCH + self.pools:
            raise InputError(
                f"task.data: the images are smaller than {coates.PATCH + self.pools} pixels a side."
            )
        parts[stream(0, "split").permutation(train)[: max(int(_VALIDATION_SHARE * len(train)), 1)]] = (
            VALIDATION
        )
        features = coates.features(
            images.features, parts == TRAIN, self.centroids, self.pools, self.components
        )
        Samples(features, images.labels, images.owners, parts).standardised().save(folder)


@TASKS.register
class Mnist(Images):
    """Handwritten digits, or any data in MNIST's four files: logistic regression on Coates features."""

    name = "mnist"
    dataset = published.MNIST


@TASKS.register
class Cifar10(Images):
    """CIFAR-10, from its binary version: logistic regression on Coates features."""

    name = "cifar10"
    dataset = published.CIFAR10

    centroids: int = Field(default=512, ge=2, le=4096)
    """Of the dictionary of patches."""
    pools: int = Field(default=3, ge=1, le=4)
    """Activations are summed over a grid of this many regions a side."""
    components: int = Field(default=384, ge=1)
    """Principal components that are kept."""
