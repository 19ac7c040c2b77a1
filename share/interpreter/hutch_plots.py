"""Makes the `show` of plotting libraries add to the cell's result, whatever their back end."""

from __future__ import annotations

import functools
import sys

from hutch_rich import Gallery

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def show_open_figures(gallery: Gallery, again: bool) -> None:
    """Shows and closes pyplot's figures. One that this cell has shown comes if it has changed.

    With `again`, an open one comes in any case, and so does a closed one that has been drawn on.
    """
    pyplot: Any = sys.modules.get("matplotlib.pyplot")
    if not hasattr(pyplot, "get_fignums"):
        return
    try:
        figures = [pyplot.figure(number) for number in pyplot.get_fignums()]
        reused = [f for f in gallery.shown if again and f.stale and f not in figures]
        for figure in reused + figures:
            # A blank figure has only its background.
            is_blank = len(figure.get_children()) <= 1
            before = gallery.shown.get(figure)
            if is_blank or (before is not None and not again and not figure.stale):
                continue
            found = gallery.represent(figure)
            if gallery.shown[figure] != before or (again and figure in figures):
                gallery.publish(found, with_text=False)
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
