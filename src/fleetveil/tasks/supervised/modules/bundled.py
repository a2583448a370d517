"""The modules behind `task.model=mlp` and `task.model=cnn`, written as a user would write them.

Their code is in no key, so a change to a layer needs a new `revision` of the tasks.
"""

import math

from torch import nn


class Mlp(nn.Sequential):
    """A perceptron with one hidden layer of 64 units."""

    def __init__(self, features: int, classes: int) -> None:
        super().__init__(nn.Linear(features, 64), nn.ReLU(), nn.Linear(64, classes))


class Cnn(nn.Sequential):
    """Two convolutions that each halve a square image, and a linear layer."""

    def __init__(self, features: int, classes: int) -> None:
        is_grey = math.isqrt(features) ** 2 == features
        channels = 1 if is_grey else 3
        side = math.isqrt(features // channels)
        last_side = math.ceil(side / 4)
        super().__init__(
            nn.Unflatten(1, (channels, side, side)),
            nn.Conv2d(channels, 16, kernel_size=5, stride=2, padding=2),
            nn.ReLU(),
            nn.Conv2d(16, 32, kernel_size=3, stride=2, padding=1),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(32 * last_side**2, classes),
        )
