"""Unsupervised image features (Coates, Lee and Ng, 2011): whitened patches, k-means, pooling and PCA."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fleetveil.streams import stream

PATCH_PIXELS = 6  # A side.
_SAMPLED_PATCHES = 100_000
_CONTRAST_FLOOR = 10.0
_WHITENING_FLOOR = 0.1
_SPREAD_FLOOR = 1e-3
_IMAGES_AT_ONCE = 4  # So that their activations stay in the processor's cache.


class _PrincipalAxes(NamedTuple):
    mean: np.ndarray
    variances: np.ndarray  # In rising order.
    axes: np.ndarray  # A column for each variance.


class _Dictionary:
    """The dictionary is the k-means centroids of whitened patches."""

    def __init__(self, patches: np.ndarray, centroids: int) -> None:
        from sklearn.cluster import MiniBatchKMeans

        normalised = _normalised(patches)
        self._mean, variances, axes = _principal_axes(normalised)
        self._whitening = ((axes / np.sqrt(variances + _WHITENING_FLOOR)) @ axes.T).astype(np.float32)
        clustering = MiniBatchKMeans(centroids, batch_size=2048, n_init=1, max_iter=10, random_state=0)
        centres = clustering.fit((normalised - self._mean) @ self._whitening).cluster_centers_
        # One product of the row (x, |x|², 1) with this matrix gives every |x|² − 2x·c + |c|².
        terms = [-2 * centres.T, np.ones(centroids), (centres**2).sum(axis=1)]
        self._to_squared_distances = np.vstack(terms).astype(np.float32)
        self._averaging = np.full(centroids, 1 / centroids, np.float32)
        self._zeros = np.zeros(centroids, np.float32)

    def activations(self, patches: np.ndarray) -> np.ndarray:
        """Return the triangle activations: how much nearer each centroid is than the average one."""
        white = (_normalised(patches) - self._mean) @ self._whitening
        squared_norms = np.einsum("ij,ij->i", white, white)
        extended = np.column_stack([white, squared_norms, np.ones(len(white), np.float32)])
        # The steps work in place, since they are most of the stage's time.
        distances = extended @ self._to_squared_distances
        np.sqrt(np.abs(distances, out=distances), out=distances)
        mean_distances = distances @ self._averaging
        nearness = np.subtract(mean_distances[:, None], distances, out=distances)
        return np.asarray(np.maximum(nearness, self._zeros, out=nearness))


def features(
    images: np.ndarray, fitted_on: np.ndarray, centroids: int, pools: int, components: int
) -> np.ndarray:
    """Return a row of `components` features for each image.

    `images` are bytes of shape (count, height, width, channels). Only those that the mask `fitted_on`
    marks shape the features.
    """
    windows = sliding_window_view(images, (PATCH_PIXELS, PATCH_PIXELS), axis=(1, 2))
    height, width = windows.shape[1:3]
    patches = _sample_patches(windows, fitted_on)
    dictionary = _Dictionary(patches, centroids)
    pooling = _pooling_matrix(height, width, pools)
    pooled = np.empty((len(images), pools**2 * centroids), np.float32)
    for start in range(0, len(images), _IMAGES_AT_ONCE):
        batch = windows[start : start + _IMAGES_AT_ONCE]
        activations = dictionary.activations(batch.reshape(-1, patches.shape[1]))
        sums = pooling @ activations.reshape(len(batch), -1, centroids)
        pooled[start : start + len(batch)] = sums.reshape(len(batch), -1)
    pooled -= pooled[fitted_on].mean(axis=0)
    pooled /= pooled[fitted_on].std(axis=0) + _SPREAD_FLOOR
    widest_first = _principal_axes(pooled[fitted_on]).axes[:, ::-1]
    return np.asarray(pooled @ widest_first[:, :components].astype(np.float32))


def _sample_patches(windows: np.ndarray, fitted_on: np.ndarray) -> np.ndarray:
    """Return patches from random places in the marked images, one a row."""
    rng = stream(0, "patches")
    height, width = windows.shape[1:3]
    count = min(_SAMPLED_PATCHES, int(fitted_on.sum()) * height * width)
    images = rng.choice(np.flatnonzero(fitted_on), count)
    rows = rng.integers(height, size=count)
    columns = rng.integers(width, size=count)
    return windows[images, rows, columns].reshape(count, -1)


def _pooling_matrix(height: int, width: int, pools: int) -> np.ndarray:
    """Return a row for each region of a square grid, with ones at the places of its patches."""
    grid_rows = np.arange(height) * pools // height
    grid_columns = np.arange(width) * pools // width
    regions = (grid_rows[:, None] * pools + grid_columns).reshape(-1)
    return np.asarray(regions == np.arange(pools**2)[:, None], dtype=np.float32)


def _normalised(patches: np.ndarray) -> np.ndarray:
    """Return the patches with their own brightness and contrast taken out."""
    values = patches.astype(np.float32)
    values -= values.mean(axis=1, keepdims=True)
    variances = np.einsum("ij,ij->i", values, values) / values.shape[1]
    return np.asarray(values / np.sqrt(variances + _CONTRAST_FLOOR)[:, None])


def _principal_axes(rows: np.ndarray) -> _PrincipalAxes:
    mean = rows.mean(axis=0)
    centred = rows - mean
    variances, axes = np.linalg.eigh((centred.T @ centred).astype(float) / len(rows))
    return _PrincipalAxes(mean, np.maximum(variances, 0), axes)
