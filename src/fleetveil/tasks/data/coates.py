"""Unsupervised image features (Coates, Lee and Ng, 2011): whitened patches, k-means, pooling and PCA."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fleetveil.streams import stream

PATCH = 6
_PATCHES = 100_000
_CONTRAST_FLOOR, _WHITENING_FLOOR = 10.0, 0.1
_IMAGES_AT_ONCE = 4  # So that their activations stay in the processor's cache.


def features(
    images: np.ndarray, fitted_on: np.ndarray, centroids: int, pools: int, components: int
) -> np.ndarray:
    """`images` are (count, height, width, channels) bytes.

    Only those marked `fitted_on` shape the features.
    """
    from sklearn.cluster import MiniBatchKMeans

    rng = stream(0, "patches")
    windows = sliding_window_view(images, (PATCH, PATCH), axis=(1, 2))
    height, width = windows.shape[1:3]
    count = min(_PATCHES, int(fitted_on.sum()) * height * width)
    picked = (
        rng.choice(np.flatnonzero(fitted_on), count),
        *(rng.integers(n, size=count) for n in (height, width)),
    )
    patches = _normalised(windows[picked].reshape(count, -1))
    mean, variances, axes = _principal(patches)
    whitening = ((axes / np.sqrt(variances + _WHITENING_FLOOR)) @ axes.T).astype(np.float32)
    clustering = MiniBatchKMeans(centroids, batch_size=2048, n_init=1, max_iter=10, random_state=0)
    dictionary = clustering.fit((patches - mean) @ whitening).cluster_centers_
    # With two more columns, one product gives |x|² − 2x·c + |c|².
    targets = np.vstack([-2 * dictionary.T, np.ones(centroids), (dictionary**2).sum(axis=1)]).astype(
        np.float32
    )
    cells = (np.arange(height) * pools // height)[:, None] * pools + np.arange(width) * pools // width
    pooling = (cells.reshape(-1) == np.arange(pools**2)[:, None]).astype(np.float32)
    pooled, averaging = (
        np.empty((len(images), pools**2 * centroids), np.float32),
        np.full(centroids, 1 / centroids, np.float32),
    )
    for at in range(0, len(images), _IMAGES_AT_ONCE):
        some = windows[at : at + _IMAGES_AT_ONCE]
        white = (_normalised(some.reshape(-1, patches.shape[1])) - mean) @ whitening
        distances = (
            np.column_stack([white, np.einsum("ij,ij->i", white, white), np.ones(len(white), np.float32)])
            @ targets
        )
        np.sqrt(np.abs(distances, out=distances), out=distances)
        # The triangle activation: how much nearer a centroid is than the average one.
        np.subtract((distances @ averaging)[:, None], distances, out=distances)
        np.maximum(distances, np.zeros(centroids, np.float32), out=distances)
        pooled[at : at + len(some)] = (pooling @ distances.reshape(len(some), -1, centroids)).reshape(
            len(some), -1
        )
    pooled -= pooled[fitted_on].mean(axis=0)
    pooled /= pooled[fitted_on].std(axis=0) + 1e-3
    return np.asarray(pooled @ _principal(pooled[fitted_on])[2][:, ::-1][:, :components].astype(np.float32))


def _normalised(patches: np.ndarray) -> np.ndarray:
    values = patches.astype(np.float32)
    values -= values.mean(axis=1, keepdims=True)
    variances = np.einsum("ij,ij->i", values, values) / values.shape[1]
    return np.asarray(values / np.sqrt(variances + _CONTRAST_FLOOR)[:, None])


def _principal(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean, and the variances and axes in rising order."""
    mean = rows.mean(axis=0)
    centred = rows - mean
    variances, axes = np.linalg.eigh((centred.T @ centred).astype(float) / len(rows))
    return mean, np.maximum(variances, 0), axes
