"""A short route through some places."""

import numpy as np


def in_route_order(places: np.ndarray, first: int = 0, extra: np.ndarray | float = 0.0) -> np.ndarray:
    """The rows of x and y in the order to visit them, by nearest neighbours and then 2-opt.

    The `first` rows come first, as they are. `extra` is what each leg costs beyond its length.
    """
    size = len(places)
    if size < 3:
        return np.arange(size)
    # One more place, at no distance from any, lets the route start and end anywhere.
    costs = np.pad(np.linalg.norm(places[:, None] - places, axis=-1) + extra, (0, 1))
    route = [size, *range(max(first, 1))]
    while len(route) <= size:
        route.append(int(np.where(np.isin(np.arange(size), route), np.inf, costs[route[-1], :-1]).argmin()))
    stops = np.array([*route, size])
    while True:
        before, after = stops[first:-1], stops[first + 1 :]
        legs = costs[before, after]
        savings = np.triu(legs[:, None] + legs - costs[before][:, before] - costs[after][:, after], 2)
        start, end = np.unravel_index(savings.argmax(), savings.shape)
        if savings[start, end] <= 1e-9 * costs.max():
            return stops[1:-1]
        after[start:end] = after[start:end][::-1].copy()
