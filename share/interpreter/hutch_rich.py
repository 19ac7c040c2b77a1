"""Rich representations, by the methods that Jupyter made common. None of this needs IPython."""

from __future__ import annotations

import binascii
import contextlib
import io
import struct
import sys
import traceback

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

MAX_IMAGES, MAX_OTHERS, MAX_BYTES = 16, 64, 16 << 20
MAX_ROWS, MAX_COLUMNS = 100, 50

# What model providers accept: 8,000 pixels a side, and 5 MiB in base64.
MAX_SIDE, MAX_IMAGE_BYTES = 8000, (5 << 20) * 3 // 4

PNG, TABLE = "image/png", "application/vnd.hutch.table+json"
_IMAGES = (PNG, "image/jpeg", "image/gif", "image/webp")
_READABLE = ("text/markdown", "text/latex", "application/json", "text/html", "image/svg+xml")
_METHODS = {
    PNG: "_repr_png_",
    "image/jpeg": "_repr_jpeg_",
    "image/svg+xml": "_repr_svg_",
    "text/html": "_repr_html_",
    "text/markdown": "_repr_markdown_",
    "text/latex": "_repr_latex_",
    "application/json": "_repr_json_",
}


def is_instance(value: object, module: str, name: str) -> bool:
    """It imports nothing: if the module has not been loaded, the value cannot be from it."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _draw(figure: Any) -> bytes:
    dpi = min(figure.dpi, MAX_SIDE / max(figure.get_size_inches()))
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=dpi, bbox_inches="tight")
    return image.getvalue()


def _is_acceptable(image: bytes) -> bool:
    is_png = image.startswith(b"\x89PNG\r\n\x1a\n") and len(image) > 24
    return (
        is_png
        and max(struct.unpack(">II", image[16:24])) <= MAX_SIDE
        and len(image) <= MAX_IMAGE_BYTES
    )


def _as_png(image: bytes) -> bytes:
    """A PNG that providers accept, scaled down if need be."""
    if _is_acceptable(image):
        return image
    from PIL import Image

    picture = Image.open(io.BytesIO(image)).convert("RGBA")
    side = min(max(picture.size), MAX_SIDE)
    while not _is_acceptable(image):
        picture.thumbnail((side, side))
        picture.save(saved := io.BytesIO(), "png")
        image, side = saved.getvalue(), side * 2 // 3
    return image


def _call(value: object, method: str, **options: object) -> Any:
    """Looking on the type passes over classes, and objects that claim to have every attribute."""
    given = getattr(value, method)(**options) if hasattr(type(value), method) else None
    return given[0] if isinstance(given, tuple) else given


def _table(frame: Any) -> str:
    import json

    table = json.loads(frame.to_json(orient="split", date_format="iso", default_handler=str))
    # pandas rounds to ten decimal places, which would turn a small number into zero.
    for row, values in zip(table["data"], frame.itertuples(index=False)):  # noqa: B905
        for column, value in enumerate(values):
            if isinstance(value, float) and row[column] is not None:
                row[column] = value
    return json.dumps(table, separators=(",", ":"))


def representations(value: Any) -> dict[str, Any]:
    """By media type. Plain text is not among them unless the value offers some of its own."""
    if is_instance(value, "matplotlib.figure", "Figure"):
        return {PNG: _draw(value)}
    if is_instance(value, "plotly.basedatatypes", "BaseFigure"):
        return {
            "application/vnd.plotly.v1+json": value.to_json(),
            "text/html": value.to_html(full_html=False, include_plotlyjs="cdn"),
            "text/plain": "<a plotly figure, which is shown as HTML and not as an image>",
        }
    if is_instance(value, "PIL.Image", "Image") and value.mode in ("CMYK", "YCbCr", "HSV"):
        value = value.convert("RGB")
    found = dict(_call(value, "_repr_mimebundle_", include=None, exclude=None) or {})
    if is_instance(value, "pandas", "DataFrame"):
        with contextlib.suppress(Exception):
            found[TABLE] = _table(value.iloc[:MAX_ROWS, :MAX_COLUMNS])
    for kind, method in _METHODS.items():
        if kind not in found and not (kind == "image/jpeg" and PNG in found):
            with contextlib.suppress(NotImplementedError):
                found[kind] = _call(value, method)
    return {kind: content for kind, content in found.items() if content is not None}


class Gallery:
    """What one cell has shown. It is sent when the cell ends."""

    def __init__(self, text_limit: int) -> None:
        self._text_limit = text_limit
        # If set, this is given each value's representations, in place of the usual replies.
        self.divert: Callable[[dict[str, Any], object], None] | None = None
        self.clear()

    def clear(self) -> None:
        self.replies: list[tuple[bytes, bytes]] = []
        self.problems: list[str] = []
        self.shown: dict[Any, bytes] = {}  # Each figure of matplotlib's, as it was last drawn.
        self._room = {"images": MAX_IMAGES, "others": MAX_OTHERS, "bytes": MAX_BYTES}

    def display(self, *values: object, raw: bool = False, **_: object) -> None:
        """The `display` that cells have."""
        for value in values:
            if raw and isinstance(value, dict):
                self.publish(value)
            else:
                self.publish(self.represent(value))

    def represent(self, value: Any) -> dict[str, Any]:
        """One value that cannot be drawn must not cost the others, so this does not raise."""
        found: dict[str, Any] = {}
        is_figure = is_instance(value, "matplotlib.figure", "Figure")
        try:
            has_room = not is_figure or self._room["images"] > 0
            found = representations(value) if has_room else {PNG: b""}
        except Exception as error:
            self._explain(type(value).__name__, error)
        if is_figure:
            self.shown[value], value.stale = found.get(PNG, b""), False
        return found if "text/plain" in found else {**found, "text/plain": repr(value)}

    def publish(self, found: dict[str, Any], with_text: bool = True, value: object = None) -> None:
        if self.divert:
            return self.divert(found, value)
        found = dict(found)
        text = str(found.pop("text/plain", ""))
        images = [found.pop(kind) for kind in _IMAGES if kind in found]
        if (image := images[0] if images else None) is not None:
            self._add_image(image)
        for kind, content in found.items():
            self.add_other(kind, content)
        # "<IPython.core.display.HTML object>" would tell a model nothing.
        readable = [found[kind] for kind in _READABLE if kind in found]
        if readable and image is None and (not text or (text[0] == "<" and " object" in text)):
            print(readable[0])
        elif with_text and text and image is None:
            print(text)

    def _add_image(self, image: str | bytes) -> None:
        try:
            if self._room["images"] > 0:
                image = _as_png(binascii.a2b_base64(image) if isinstance(image, str) else image)
            self._add("images", b"i", image if isinstance(image, bytes) else b"")
        except Exception as error:
            self._explain("image", error)

    def add_other(self, kind: str, content: Any) -> None:
        if isinstance(content, bytes):
            content = binascii.b2a_base64(content, newline=False).decode()
        elif not isinstance(content, str):
            import json

            content = json.dumps(content, default=str)
        if kind != TABLE:
            self._add("others", b"d", f"{kind}\0{content}".encode(errors="replace"))
        elif len(content) <= self._text_limit:
            self._add("others", b"t", content.encode())

    def _add(self, group: str, kind: bytes, content: bytes) -> None:
        if self._room[group] > 0 and len(content) <= self._room["bytes"]:
            self._room[group] -= 1
            self._room["bytes"] -= len(content)
            self.replies.append((kind, content))
        elif (b"c", b"") not in self.replies:
            self.replies.append((b"c", b""))

    def _explain(self, what: str, error: Exception) -> None:
        reason = "".join(traceback.format_exception_only(type(error), error))
        self.problems.append(f"The {what} could not be shown: {reason}")
