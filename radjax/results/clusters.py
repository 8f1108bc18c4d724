"""Whether one component's draws lie in separate clusters, such as a source and its mirror image.

The mean of such draws is a place where the component surely is not, so each cluster is reported too.
"""

import numpy as np

MOST_DRAWS, LEAST_DRAWS = 1024, 200
LEAST_SHARE = 0.05  # Of all draws, for a cluster.
VALLEY_SHARE, DEPTH = 0.015, 10  # Between two clusters, this share of the draws lies so many times thinner.


def separate_clusters(points: np.ndarray) -> list[np.ndarray]:
    """The rows of draw × parameter that make up each cluster, the largest first, among evenly spread rows."""
    rows = np.flatnonzero(~np.isnan(points[:, 0]))
    rows = rows[:: -(-len(rows) // MOST_DRAWS) or 1]
    if len(np.unique(points[rows, 0])) < LEAST_DRAWS:  # Copies of a few draws would each pass for a cluster.
        return [rows]
    pending, found = [rows], []
    while pending:
        part = pending.pop()
        side = _split(points[part].astype(float), len(rows))
        if side is None:
            found.append(part)
        else:
            pending += [part[side], part[~side]]
    return sorted(found, key=len, reverse=True)


def _split(points: np.ndarray, total: int) -> np.ndarray | None:
    """Which points lie below the deepest valley along any parameter or principal axis, if there is one."""
    peak, valley = int(LEAST_SHARE * total), int(VALLEY_SHARE * total)
    if len(points) <= 2 * peak + valley:
        return None
    scores = (points - points.mean(axis=0)) / (points.std(axis=0) + 1e-300)
    axes = np.linalg.eigh(scores.T @ scores)[1]
    views = np.vstack([scores.T, axes.T @ scores.T])
    ordered = np.sort(views)
    # The room that each draw has is one over the density. A valley has far more than both sides' least.
    crowded, sparse = ((ordered[:, span:] - ordered[:, :-span]) / span for span in (peak, valley))
    places = len(points) - 2 * peak - valley
    left = np.minimum.accumulate(crowded, axis=1)[:, :places]
    right = np.minimum.accumulate(crowded[:, ::-1], axis=1)[:, :places][:, ::-1]
    depths = sparse[:, peak : peak + places] / (np.maximum(left, right) + 1e-12)
    view, start = np.unravel_index(depths.argmax(), depths.shape)
    cut = ordered[view, [peak + start, peak + start + valley]].mean()
    return views[view] < cut if depths[view, start] > DEPTH else None
