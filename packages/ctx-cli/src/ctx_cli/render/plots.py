"""Draws a plot as SVG."""

import io
from collections.abc import Callable

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ctx_cli.render.status import printable
from ctx_core.results import Estimate, Plot


def plot_svg(plot: Plot, shown: Callable[[str], str]) -> bytes:
    """Every text goes through `shown`."""
    with matplotlib.rc_context({"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}):
        figure = Figure(figsize=(5.6, 3.8), layout="constrained")
        axes = figure.subplots()
        lines = []
        for points in plot.series.values():
            x = [point[0] for point in points]
            y = [value if isinstance(value, Estimate) else Estimate(value, 0) for _, value in points]
            lines += axes.plot(x, [value for value, _ in y], marker="o" if len(points) < 20 else "", markersize=4)
            low, high = [value - ci for value, ci in y], [value + ci for value, ci in y]
            axes.fill_between(x, low, high, color=lines[-1].get_color(), alpha=0.15, linewidth=0)
            if all(isinstance(value, int) for value in x):
                axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.set(title=shown(plot.title), xlabel=shown(plot.x_label), ylabel=shown(plot.y_label))
        axes.grid(alpha=0.3)
        axes.legend(lines, [printable(shown(name)) for name in plot.series], frameon=False, fontsize="small")
        figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None, "Creator": None})
    return svg.getvalue()
