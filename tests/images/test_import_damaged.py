"""A damaged or hostile image gets a clear error, and changes nothing in the store or outside it."""

import gzip
import json
import lzma
import os
import random
import tarfile

import oci
import pytest
from oci import Layout, entry, hard_link, layout_of, symlink, tar_of

GOOD = tar_of(entry("bin/data", random.Random(1).randbytes(20_000)), entry("bin/last"))


@pytest.fixture
def outside(tmp_path):
    """A directory that is checked afterwards for any change."""
    (path := tmp_path / "outside").mkdir()
    (path / "canary").write_text("alive")

    def state():
        return [(item, item.stat().st_ctime_ns) for item in [path, *path.rglob("*")]]

    before = state()
    yield path
    assert state() == before and (path / "canary").read_text() == "alive"


def refused(cli, source, says, code="invalid_archive"):
    before = set(cli.home.glob("images/*/*"))
    if isinstance(source, bytes):
        (path := cli.scratch / "source").write_bytes(source)
        source = path
    error = cli.error("image", "import", "bad", source)
    assert says in error["message"] and error["code"] == code, error
    assert set(cli.home.glob("images/*/*")) == before


def with_byte_changed(content, at):
    return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]


UP = "../" * 5  # From a layer that is being unpacked, to the directory that holds the home.
HOSTILE = {
    "climbs": (lambda out: [entry(f"{UP}outside/canary", b"x")], "has '..'"),
    "climbs later": (lambda out: [entry(f"a/../{UP}outside/new")], "has '..'"),
    "through a link": (lambda out: [symlink("a", out), entry("a/canary")], "beneath a symlink"),
    "folder through a link": (
        lambda out: [symlink("a", f"{UP}outside"), entry("a/new/deep/")],
        "beneath a symlink",
    ),
    "folder swapped for a link": (
        lambda out: [entry("a/x"), symlink("a", out), entry("a/y")],
        "beneath a symlink",
    ),
    "hard link up": (lambda out: [hard_link("a", f"{UP}outside/canary")], "has '..'"),
    "hard link out": (lambda out: [hard_link("a", out / "canary")], "not a file of the same"),
    "hard link through a link": (
        lambda out: [symlink("a", out), hard_link("b", "a/canary")],
        "not a file of the same",
    ),
    "hard link to a folder": (lambda out: [entry("a/"), hard_link("b", "a")], "not a file of"),
    "whiteout up": (lambda out: [entry(f"{UP}outside/.wh.canary")], "has '..'"),
    "whiteout of the parent": (lambda out: [entry(".wh...")], "names no file"),
    "root as a link": (lambda out: [symlink(".", out), entry("canary")], "root is not a directory"),
    "long name": (lambda out: [entry("n" * 256)], "File name too long"),
    "escape codes": (lambda out: [entry("\x1b[2J/../x")], r"\x1b[2J"),
}


@pytest.mark.parametrize("case", HOSTILE)
def test_a_hostile_layer_is_refused(cli, tmp_path, outside, case):
    entries, says = HOSTILE[case]
    refused(cli, layout_of(tmp_path / "layout", GOOD, tar_of(*entries(outside))), says)


def test_links_out_of_a_layer_are_replaced_and_never_followed(cli, tmp_path, outside):
    canary = outside / "canary"
    marked = {"mode": 0o777, "uid": 7, "pax_headers": {"SCHILY.xattr.user.mark": "y"}}
    lower = tar_of(*(symlink(name, outside) for name in ("lower", "etc", "workspace")))
    upper = tar_of(
        entry("lower/canary", b"x"),
        entry(str(canary), b"x"),
        *(symlink("file", canary), entry("file", b"x", **marked)),
        *(symlink("folder", outside), entry("folder/", **marked)),
        *(entry("was-folder/"), symlink("was-folder", outside)),
        *(symlink("hides", outside), entry("hides/.wh.canary"), entry(".wh.hides")),
        *(symlink("opaque", outside), entry("opaque/.wh..wh..opq")),
        entry("link", type=tarfile.SYMTYPE, linkname=str(canary), **marked),
        hard_link("same-link", "link"),
    )
    image = cli.json("image", "import", "a", layout_of(tmp_path / "layout", lower, upper))
    layer = cli.home / "images/layers" / image["layers"][2]["id"]
    assert (layer / "file").read_text() == (layer / str(canary)[1:]).read_text() == "x"
    assert (layer / "same-link").is_symlink()
    cli.ok("image", "delete", "a")
    cli.ok("image", "gc")


@pytest.mark.parametrize("is_stored", [False, True])
def test_every_blob_is_verified(cli, tmp_path, is_stored):
    layout = Layout(tmp_path / "layout")
    manifest = layout.image(GOOD)
    inner = layout.nested(manifest)
    layout.index(inner)
    if is_stored:
        cli.ok("image", "import", "good", layout.path)
    for blob in inner, manifest, layout.config, *layout.layers:
        path = layout.file_of(blob)
        content = path.read_bytes()
        path.write_bytes(with_byte_changed(content, 5))
        refused(cli, layout.path, f"{path.name}' does not match its digest")
        path.write_bytes(content[:-1])
        refused(cli, layout.path, f"bytes, but its size is given as {len(content)}")
        path.unlink()
        refused(cli, layout.path, "has no file")
        path.write_bytes(content)

    # Naming a layer is not enough to get it.
    for compress in bytes, gzip.compress:
        layout.layers = [layout.blob(compress(tar_of(entry("other"))), "layer.v1.tar")]
        refused(cli, layout.index(layout.manifest()), "layer 1 of 1: its content does not match")


def test_a_blob_has_to_be_a_file_of_the_layout(cli, tmp_path):
    layout = Layout(tmp_path / "layout")
    layout.index(layout.image(GOOD))
    blob = layout.file_of(layout.layers[0])
    blob.symlink_to(blob.rename(tmp_path / "elsewhere"))
    refused(cli, layout.path, "has no file")
    blob.unlink()
    os.mkfifo(blob)
    refused(cli, layout.path, "has no file")
    layout.layers[0]["digest"] = "sha256:../../../elsewhere"
    refused(cli, layout.index(layout.manifest()), "is not a SHA-256 digest")

    (tmp_path / "config").write_text('{"rootfs": {"diff_ids": []}}')
    (saved := tmp_path / "saved").mkdir()
    for path in "../config", str(tmp_path / "config"):
        (saved / "manifest.json").write_text(json.dumps([{"Config": path, "Layers": []}]))
        refused(cli, saved, "has no file")


@pytest.mark.parametrize(
    ("fields", "says"),
    [
        ({"config": {"Env": "A=b"}}, "'Env' is not a list"),
        ({"config": {"Env": ["A=b\0c"]}}, "variable is not plain text"),
        ({"config": {"Env": ["=b"]}}, "has no name"),
        ({"config": {"User": 7}}, "'User' is not plain text"),
        ({"config": {"User": "ghost"}}, "no user 'ghost'"),
        ({"rootfs": {"diff_ids": []}}, "numbers of layers: 1 and 0"),
        ({"rootfs": {"diff_ids": ["md5:00"]}}, "'md5:00' is not a SHA-256 digest"),
        ({"os": "windows"}, "only for 'windows/"),
    ],
)
def test_a_bad_configuration_is_named(cli, tmp_path, fields, says):
    refused(cli, layout_of(tmp_path / "layout", GOOD, **fields), says)


@pytest.mark.parametrize(
    ("index", "says"),
    [
        ("", "'index.json' is not valid JSON"),
        ("[" * 500_000 + "]" * 500_000, "holds no image"),
        ('{"manifests": 3}', "'manifests' is not a list"),
        ('{"manifests": [null]}', "is not a SHA-256 digest"),
        (json.dumps({"manifests": [{"digest": "sha256:" + "0" * 64, "size": -1}]}), "no size"),
    ],
    ids=range(5),
)
def test_a_bad_index_is_named(cli, tmp_path, index, says):
    (Layout(tmp_path / "layout").path / "index.json").write_text(index)
    refused(cli, tmp_path / "layout", says)


def test_a_root_tar_has_to_be_whole(cli):
    refused(cli, b"", "it is empty")
    refused(cli, tar_of(), "it is empty")
    refused(cli, b"FROM debian\n" * 100, "is not a tar")
    refused(cli, gzip.compress(gzip.compress(GOOD)), "is not a tar")
    for size in 600, 10_000, 20_500, 20_992, 21_000:
        refused(cli, GOOD[:size], "cut short")
    refused(cli, with_byte_changed(GOOD, 20_993), "damaged")
    for packed in gzip.compress(GOOD), lzma.compress(GOOD), oci.run("zstd", input=GOOD):
        refused(cli, packed[:-5], "cut short")
        refused(cli, with_byte_changed(packed, 10_000), "damaged")


def test_a_layer_with_the_right_digest_can_still_lack_content(cli, tmp_path):
    refused(cli, layout_of(tmp_path / "layout", GOOD[:20_500]), "cut short")


def test_the_usual_mistakes_are_explained(cli, tmp_path):
    refused(cli, tmp_path / "missing", "No such file", "not_found")
    refused(cli, "/dev/null", "device", "invalid_argument")
    (above := tmp_path / "above").mkdir()
    refused(cli, above, "it is empty")
    layout_of(above / "inner", GOOD)
    refused(cli, above, "in the folder 'inner'")
    refused(cli, oci.run("tar", "-C", above, "-c", "inner"), "in the folder 'inner'")
    assert cli.error("image", "import", "../x", above / "inner")["code"] == "invalid_argument"


def test_what_is_past_a_limit_is_refused_before_it_is_read(cli, tmp_path):
    header = entry("huge", size=129 << 30)[0].tobuf(tarfile.GNU_FORMAT)
    refused(cli, gzip.compress(header), "more than 128GiB", "too_large")
    refused(cli, tar_of(entry("a/" * 2048 + "b")), "longer than 4095 bytes", "too_large")
    cli.ok("image", "import", "deep", "-", input=tar_of(entry("a/" * 2047 + "b")))
    cli.ok("image", "delete", "deep")
    cli.ok("image", "gc")

    layout = Layout(tmp_path / "layout")
    for fields, tars, says in [
        ({"history": "x" * (4 << 20)}, [GOOD], "larger than 4MiB"),
        ({}, [b""] * 159, "more than 158 layers"),
    ]:
        refused(cli, layout.index(layout.image(*tars, **fields)), says, "too_large")
    chain = layout.image(GOOD)
    layout.layers[0]["size"] = 129 << 30
    refused(cli, layout.index(layout.manifest()), "more than 128GiB", "too_large")

    # Each index is read once, although there are 2**255 ways down.
    for _ in range(255):
        chain = layout.nested(chain, chain)
    cli.ok("image", "import", "nested", layout.index(chain))
    refused(cli, layout.index(layout.nested(chain)), "more than 256 manifests", "too_large")
