"""A result's draws as scenes, in the shapes that the forward model takes on the host."""

import numpy as np

from radjax.inference.model import Scene
from radjax.results.result import Result

NAMES = ("x", "y", "strength")


def some_scenes(result: Result, most: int) -> Scene:
    """Evenly spread draws, as slot × draw × 1, to meet a last axis of readings."""
    counts = result.draws["count"]
    some = np.unravel_index(np.linspace(0, counts.size - 1, min(most, counts.size)).astype(int), counts.shape)
    sources = {name: result.draws[name][some].T[..., None].astype(float) for name in NAMES}
    live = ~np.isnan(sources["x"])
    used = live.any(axis=(1, 2)) | (np.arange(len(live)) == 0)
    return Scene(
        {name: np.nan_to_num(values[used]) for name, values in sources.items()},
        live[used],
        {name: result.draws[name][some][:, None].astype(float) for name in result.shared},
    )


def reported_scene(result: Result) -> Scene:
    """`best_scene`, with only the reported sources that are more likely there than not."""
    scene = best_scene(result)
    is_likely = np.mean(~np.isnan(result.draws["x"]), axis=(0, 1)) >= 0.5
    return scene._replace(live=scene.live & is_likely & (np.arange(len(is_likely)) < result.count))


def best_scene(result: Result) -> Scene:
    """The draw that fits best of those with the reported count."""
    heights = np.where(result.draws["count"] == result.count, result.draws["log_likelihood"], -np.inf)
    best = np.unravel_index(heights.argmax(), heights.shape)
    return Scene(
        {name: np.nan_to_num(result.draws[name][best].astype(float)) for name in NAMES},
        ~np.isnan(result.draws["x"][best]),
        {name: result.draws[name][best].astype(float) for name in result.shared},
    )
