"""Images for the slow tests. A Debian takes seconds to import, so those tests share one home."""

import os
from unittest import mock

import pytest
from evaluations import OFFLINE, image_with_user
from harness import Hutch, cgroups, eventually
from images import debian_tar

os.environ.update(OFFLINE)


@pytest.fixture(scope="session")
def home_with_images(tmp_path_factory):
    """It has "debian", whose user is root, and "debian-app", whose user is app."""
    scratch = tmp_path_factory.mktemp("images")
    hutch = Hutch(scratch / "home", scratch)
    root = debian_tar("adduser", "procps", "curl")
    with mock.patch.dict(os.environ, HUTCH_HOME=str(hutch.home)):
        hutch.ok("image", "import", "debian", root)
        hutch.ok("image", "import", "debian-app", image_with_user(scratch, root))
    return hutch


@pytest.fixture
def debian(home_with_images, monkeypatch):
    """That home's hutch, with a check that the test leaves no sandbox running."""
    monkeypatch.setenv("HUTCH_HOME", str(home_with_images.home))
    before = cgroups()
    yield home_with_images
    eventually(lambda: cgroups() <= before and not list(home_with_images.home.glob("run/*")))
