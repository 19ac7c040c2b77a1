"""Makes the `show` of plotting libraries add to the cell's result, whatever their back end."""

from __future__ import annotations

import functools
import sys

from hutch_rich import Gallery

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def show_open_figures(gallery: Gallery, again: bool) -> None:
    """Shows and closes pyplot's figures. Those that this cell has shown come only if `again`."""
    pyplot: Any = sys.modules.get("matplotlib.pyplot")
    if not hasattr(pyplot, "get_fignums"):
        return
    try:
        for figure in map(pyplot.figure, pyplot.get_fignums()):
            # A blank figure has only its background.
            if len(figure.get_children()) > 1 and (again or figure not in gallery.shown):
                gallery.publish(gallery.represent(figure), with_text=False)
    finally:
        pyplot.close("all")


def adapt_pyplot(gallery: Gallery, pyplot: Any) -> None:
    @functools.wraps(pyplot.show)
    def show(*_: object, **__: object) -> None:
        show_open_figures(gallery, again=True)

    pyplot.show = show
    pyplot.Figure.show = lambda figure, *_, **__: gallery.display(figure)


def adapt_pillow(gallery: Gallery, module: Any) -> None:
    module.Image.show = lambda image, *_, **__: gallery.display(image)


def adapt_plotly(gallery: Gallery, module: Any) -> None:
    """Its own `show` would wait for a browser."""
    module.show = lambda figure, *_, **__: gallery.display(figure)
