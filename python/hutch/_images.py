"""Images and templates."""

import builtins
import os

from ._backend import ImageBackend, OnStep, try_each
from ._embedded import EmbeddedImages
from ._policy import Paths
from ._results import ImageInfo, image_info_of


def _ignore_step(_: str) -> None:
    pass


class Images:
    """The images and templates in HUTCH_HOME. `Policy(image=NAME)` starts a session from one.

    Making one replaces any of the same name, unless a session uses that. A server's client and a
    cluster have theirs as `images`.
    """

    def __init__(self) -> None:
        self._backend: ImageBackend = EmbeddedImages()

    @classmethod
    def _on(cls, backend: ImageBackend) -> "Images":
        images = cls.__new__(cls)
        images._backend = backend
        return images

    def import_from(self, name: str, source: Paths, *, on_step: OnStep | None = None) -> ImageInfo:
        """Imports an OCI layout or archive, a `docker save` archive, a root tar or a directory.

        `on_step` gets a line of text for each step. A server's client cannot import.
        """
        made = self._backend.import_image(name, os.fsencode(source), on_step or _ignore_step)
        return image_info_of(made)

    def pull(
        self, reference: str, name: str | None = None, *, on_step: OnStep | None = None
    ) -> ImageInfo:
        """Fetches an image with skopeo. Without a `name`, the name comes from the reference.

        `on_step` gets a line of text for each step. A server's client cannot pull.
        """
        made = self._backend.pull_image(reference, name or "", on_step or _ignore_step)
        return image_info_of(made)

    def list(self) -> builtins.list[ImageInfo]:
        """Lists the images and templates."""
        return list(map(image_info_of, self._backend.list_images()))

    def show(self, name: str) -> ImageInfo:
        """Describes one, or raises `FileNotFoundError`."""
        return image_info_of(self._backend.show_image(name))

    def delete(self, *names: str) -> None:
        """Deletes images that no session uses. It tries them all, and then raises the first failure."""
        try_each(self._backend.delete_image, names)
