"""The result of `radjax.locate`."""

from typing import TYPE_CHECKING, Any

from radjax.results.result import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class SourceResult(Result):
    """Gamma sources, strongest first. `observed` holds the pooled readings."""

    noun = "source"

    @property
    def sources(self) -> list[dict[str, Any]]:
        return self.components

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """A map of the readings, the sources and their 95% credible regions."""
        from radjax.radiation.plots import plot_map

        return plot_map(self, ax)
