"""Modules as users write them, for `task.model`."""

import torch
from torch import nn


def normalised(features, classes):
    return nn.Sequential(
        nn.Linear(features, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Dropout(0.3), nn.Linear(8, classes)
    )


def convolutional(features, classes):
    return nn.Sequential(
        nn.Unflatten(1, (3, features // 3)),
        nn.Conv1d(3, 4, kernel_size=5, stride=4),
        nn.Tanh(),
        nn.Dropout1d(0.2),
        nn.AdaptiveAvgPool1d(6),
        nn.Flatten(),
        nn.Linear(24, classes),
    )


class Recurrent(nn.Module):
    def __init__(self, features, classes):
        super().__init__()
        self.lstm = nn.LSTM(features // 3, 8, num_layers=2, dropout=0.2, batch_first=True)
        self.output = nn.Linear(8, classes)

    def forward(self, rows):
        states, _ = self.lstm(rows.view(len(rows), 3, -1))
        return self.output(states[:, -1])


class Remembering(nn.Linear):
    """It keeps its last batch in a plain attribute and counts its batches, and its output shows both."""

    def __init__(self, features, classes):
        super().__init__(features, classes)
        self.register_buffer("batches", torch.tensor(0))
        self.last_mean = 0

    def forward(self, rows):
        logits = super().forward(rows + self.last_mean) / (1 + self.batches)
        if self.training:
            self.batches += 1
            self.last_mean = rows.mean()
        return logits


def wrong_input(features, classes):
    return nn.Linear(784, classes)


def wrong_output(features, classes):
    return nn.Linear(features, 10)


def in_doubles(features, classes):
    return nn.Linear(features, classes).double()


def no_arguments():
    return nn.Linear(561, 6)


def no_module(features, classes):
    return [nn.Linear(features, classes)]


class Averaging(nn.Linear):
    """It assigns a new tensor to its buffer in each step."""

    def __init__(self, features, classes):
        super().__init__(features, classes)
        self.register_buffer("mean", torch.zeros(features))

    def forward(self, rows):
        if self.training:
            self.mean = 0.5 * self.mean + 0.5 * rows.mean(dim=0)
        return super().forward(rows - self.mean)


class Attending(nn.Module):
    def __init__(self, features, classes):
        super().__init__()
        self.attention = nn.TransformerEncoderLayer(11, nhead=1, dim_feedforward=8, batch_first=True)
        self.output = nn.Linear(11, classes)

    def forward(self, rows):
        tokens = self.attention(rows.view(len(rows), -1, 11))
        return self.output(tokens.mean(dim=1, keepdim=True).squeeze())
