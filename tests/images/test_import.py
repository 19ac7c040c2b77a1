"""Every kind of source gives the image that it describes, and layers are stored once."""

import bz2
import gzip
import json
import lzma
import os
import re
import signal
import stat
import subprocess
import tarfile

import oci
import pytest
from callers import ONE_ID, RANGE, calling_as
from harness import PATIENCE, ROOT, eventually
from images import busybox_root
from oci import SURVEY, SURVEYED, Layout, entry, hard_link, layout_of, symlink, tar_of


def zstd(content):
    return oci.run("zstd", input=content)


@pytest.fixture(scope="module")
def layout(tmp_path_factory):
    return oci.umoci_image(tmp_path_factory.mktemp("umoci"))


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    """A tar of a root with only busybox."""
    return oci.run("tar", "-C", busybox_root(tmp_path_factory.mktemp("busybox")), "-c", ".")


def imported(cli, name, source, **options):
    image = cli.json("image", "import", name, source, **options)
    assert "error" not in image, image
    return image


def own_layers(cli, image):
    """The directories of an image's layers, without the two that hutch adds."""
    return [cli.home / "images/layers" / layer["id"] for layer in image["layers"][1:-1]]


def test_a_real_image_runs_with_its_layers_and_settings(cli, layout):
    assert cli.ok("image", "import", "team/task:v1", layout) == "team/task:v1\n"
    assert cli.ok("run", "--image", "team/task:v1", SURVEY) == SURVEYED

    image = cli.json("image", "show", "team/task:v1")
    assert cli.json("image", "list") == {"images": [image]}
    config = json.loads(oci.run("skopeo", "inspect", "--config", f"oci:{layout}"))
    ids = [f"sha256:{layer.name}" for layer in own_layers(cli, image)]
    assert ids == config["rootfs"]["diff_ids"] and len(ids) == 3
    assert re.search(rf"^team/task:v1 +image +{image['id'][:12]} ", cli.ok("image", "list"), re.M)
    shown = cli.ok("image", "show", "team/task:v1")
    for row in (
        "User +app",
        "Directory +/opt",
        "Variable +GREETING=hello there",
        f"Source +{layout}",
    ):
        assert re.search(f"^{row}$", shown, re.M), shown


def save_in_both_styles(layout, path):
    """As Docker 25 and later do: a layout, with the older manifest.json beside it."""
    oci.run("cp", "-a", layout, path)
    manifest = json.loads(oci.run("skopeo", "inspect", "--raw", f"oci:{layout}"))
    config, *layers = (
        "blobs/" + blob["digest"].replace(":", "/")
        for blob in [manifest["config"], *manifest["layers"]]
    )
    (path / "manifest.json").write_text(json.dumps([{"Config": config, "Layers": layers}]))
    return path


@pytest.mark.parametrize(
    "form", ["zstd", "oci-archive", "docker-archive", "dir", "docker 25", "untagged", "piped"]
)
def test_each_form_of_an_image_is_the_same_image(cli, layout, tmp_path, form):
    source, options = tmp_path / "source", {}
    if form == "zstd":
        compress = ["--dest-compress", "--dest-compress-format=zstd"]
        oci.skopeo_copy(f"oci:{layout}", f"oci:{source}:v1", *compress)
        assert b"tar+zstd" in oci.run("skopeo", "inspect", "--raw", f"oci:{source}")
    elif form in ("docker 25", "untagged"):
        saved = save_in_both_styles(layout, tmp_path / "saved")
        if form == "untagged":
            (saved / "index.json").write_text('{"schemaVersion": 2, "manifests": null}')
        oci.run("tar", "-C", saved, "-cf", source, ".")
    elif form == "piped":
        oci.skopeo_copy(f"oci:{layout}", f"docker-archive:{source}")
        source, options = "-", {"input": gzip.compress(source.read_bytes(), 1)}
    else:
        oci.skopeo_copy(f"oci:{layout}", f"{form}:{source}")
    image = imported(cli, "other", source, **options)
    assert cli.ok("run", "--image", "other", SURVEY) == SURVEYED

    stored = {path: path.stat().st_ino for path in cli.home.glob("images/layers/*")}
    assert imported(cli, "first", layout)["id"] == image["id"]
    assert {path: path.stat().st_ino for path in cli.home.glob("images/layers/*")} == stored


def test_an_old_docker_save_can_repeat_a_layer_through_a_symlink(cli, base, tmp_path):
    add, remove = tar_of(entry("flag", b"set")), tar_of(entry(".wh.flag"))
    ids = [f"sha256:{oci.sha256(tar)}" for tar in (base, add, remove, add)]
    config = json.dumps({"config": {"Env": None}, "rootfs": {"diff_ids": ids}}).encode()
    name = oci.sha256(config) + ".json"
    manifest = [{"Config": name, "RepoTags": None, "Layers": [f"{n}/layer.tar" for n in "abcd"]}]
    archive = tar_of(
        entry("a/layer.tar", base),
        entry("b/layer.tar", add),
        entry("c/layer.tar", remove),
        symlink("d/layer.tar", "../b/layer.tar"),
        entry(name, config),
        entry("manifest.json", json.dumps(manifest).encode()),
    )
    (tmp_path / "saved.tar").write_bytes(archive)
    image = imported(cli, "file", tmp_path / "saved.tar")
    assert imported(cli, "pipe", "-", input=archive)["id"] == image["id"]
    assert cli.ok("run", "--image", "file", "cat /flag") == "set"


def in_two_parts(compress):
    return lambda tar: compress(tar[:5000]) + compress(tar[5000:])


def test_a_root_tar_is_one_layer_however_it_is_compressed(cli, base):
    imported(cli, "busybox", "-", input=zstd(base))
    assert cli.ok("run", "--image", "busybox", "id -un; pwd") == "root\n/workspace\n"

    tar = tar_of(entry("bin/x", b"x" * 9000), entry("manifest.json", b'{"name": "a web page"}'))
    with_skipped_frame = lambda tar: b"\x50\x2a\x4d\x18\x01\0\0\0." + zstd(tar)  # noqa: E731
    forms = [bytes, gzip.compress, zstd, lzma.compress]
    for compress in [*forms, *map(in_two_parts, forms), with_skipped_frame]:
        (path := cli.scratch / "root.tar").write_bytes(compress(tar))
        (layer,) = own_layers(cli, imported(cli, "small", path))
        assert layer.name == oci.sha256(tar)
    error = cli.error("image", "import", "small", "-", input=bz2.compress(tar))
    assert "plain or compressed with gzip, zstd or xz" in error["message"]


def test_a_directory_is_copied_and_known_by_its_content(cli, tmp_path):
    root = busybox_root(tmp_path / "root", {"opt/.wh.plain": "a file\n"})
    os.link(root / "opt/.wh.plain", root / "opt/second")
    (root / "bin/busybox").chmod(0o6755)
    (root / "opt/out").symlink_to(tmp_path)
    with (root / "opt/sparse").open("wb") as sparse:
        sparse.seek(1 << 30)
        sparse.write(b"end")
    first = imported(cli, "first", root)
    line = "stat -c '%a %u' /bin/busybox; cd /opt; stat -c '%h %s' second sparse; cat .wh.plain"
    assert cli.ok("run", "--image", "first", line) == "755 0\n2 7\n1 1073741827\na file\n"
    assert first["layers"][1]["bytes"] < 16 << 20
    assert imported(cli, "again", root)["id"] == first["id"]

    before = (root / "opt/second").stat()
    (root / "opt/second").write_text("b file\n")
    os.utime(root / "opt/second", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert imported(cli, "changed", root)["id"] != first["id"]
    assert "contains HUTCH_HOME" in cli.error("image", "import", "all", root / "..")["message"]


def test_this_platform_is_chosen_through_nested_indexes(cli, tmp_path):
    layout = Layout(tmp_path / "layout")
    tar = tar_of(entry("ours"))

    def for_platform(manifest, os, architecture, **more):
        return {**manifest, "platform": {"os": os, "architecture": architecture, **more}}

    absent = {"digest": "sha256:" + "0" * 64, "size": 1}
    inner = layout.nested(
        for_platform(absent, "linux", "s390x"),
        for_platform(absent, "windows", oci.ARCHITECTURE),
        for_platform(absent, "linux", oci.ARCHITECTURE, variant="v9"),
        for_platform(layout.image(tar), "linux", oci.ARCHITECTURE),
        for_platform(layout.image(tar, compress=zstd), "linux", oci.ARCHITECTURE),
        for_platform(absent, "unknown", "unknown"),
    )
    foreign = layout.image(tar_of(entry("theirs")), architecture="riscv64")
    (layer,) = own_layers(cli, imported(cli, "a", layout.index(foreign, layout.nested(inner))))
    assert os.listdir(layer) == ["ours"]

    layout.index(foreign, for_platform(absent, "linux", "arm", variant="v7"))
    message = cli.error("image", "import", "b", layout.path)["message"]
    assert f"linux/{oci.ARCHITECTURE}, only for 'linux/arm/v7', 'linux/riscv64'" in message


def test_one_of_several_images_has_to_be_chosen(cli, tmp_path):
    layout = Layout(tmp_path / "layout")
    layout.index(*(
        {**layout.image(tar_of(entry(tag))), "annotations": {"org.opencontainers.image.ref.name": tag}}
        for tag in ("one", "two")
    ))  # fmt: skip
    error = cli.error("image", "import", "a", layout.path)
    assert "2 images: 'one', 'two'" in error["message"] and "oci:DIRECTORY:TAG" in error["hint"]
    (layer,) = own_layers(cli, cli.json("image", "pull", f"oci:{layout.path}:two", "a"))
    assert os.listdir(layer) == ["two"]


def test_entries_come_in_any_order_and_the_last_one_wins(cli, base, tmp_path):
    decomposed = "cafe\u0301"
    tar = tar_of(
        hard_link("t/early", "t/a/b/file"),
        entry("t/a/b/file", b"one", mode=0o640, uid=1234, gid=50, mtime=1000),
        entry("t/a/", mode=0o2750, uid=1234, mtime=2000),
        entry("./t//a/./later"),
        entry("/t/twice", b"first"),
        entry("t/twice", b"second"),
        hard_link("t/twice", "t/twice"),
        entry("t/was-folder/inner/"),
        symlink("t/was-folder", "twice"),
        entry("t/was-file"),
        entry("t/was-file/"),
        entry("t/pipe", type=tarfile.FIFOTYPE),
        entry("t/far", uid=3_000_000_000),
        entry(f"t/{decomposed}"),
        entry("t/\udcff"),
    )
    imported(cli, "a", layout_of(tmp_path / "layout", base, tar, b"", tar_of()))
    line = """cd /t; stat -c '%n %a %Y' a a/b/file; stat -c %h early; cat was-folder; echo
        stat -c %F a/b a/later was-file pipe; echo caf* ?"""
    assert cli.ok("run", "--image", "a", line).splitlines() == [
        *("a 2750 2000", "a/b/file 640 1000", "2", "second"),
        *("directory", "regular empty file", "directory", "fifo", f"{decomposed} a \udcff"),
    ]
    if os.geteuid() == 0:
        owners = cli.ok("run", "--image", "a", "cd /t; stat -c %u:%g a a/b early far")
        assert owners.split() == ["1234:0", "0:0", "1234:50", "65534:0"]


def test_whiteouts_hide_only_what_is_in_lower_layers(cli, base, tmp_path):
    folders = ["gone", "opaque", "remade", "to-file", "merged"]
    lower = tar_of(*(entry(f"t/{name}/old") for name in folders), entry("t/kept", b"old"))
    upper = tar_of(
        entry("t/gone/.wh.old"),
        entry("t/.wh.gone"),
        entry("t/opaque/new"),
        entry("t/opaque/.wh.old"),
        entry("t/opaque/.wh..wh..opq"),
        entry("t/.wh.remade"),
        entry("t/remade/new"),
        entry("t/to-file"),
        entry("t/to-file/.wh.old"),
        entry("t/kept", b"new"),
        entry("t/.wh.kept"),
        entry("t/merged/new"),
        entry(".wh..wh.plnk/1.2"),
    )
    imported(cli, "a", layout_of(tmp_path / "a", base, lower, upper))
    assert cli.ok("run", "--image", "a", "cd /t; find * | sort; cat kept").split() == [
        *("kept", "merged", "merged/new", "merged/old", "opaque", "opaque/new"),
        *("remade", "remade/new", "to-file", "new"),
    ]

    # The second import finds the layer in the store.
    source = layout_of(tmp_path / "b", lower, tar_of(entry(".wh..wh..opq")), base)
    for name in "b", "c":
        imported(cli, name, source)
        assert cli.run("--image", name, "test -e /t")["exit_code"] == 1


@pytest.mark.parametrize("form", ["gnu", "pax"])
def test_holes_stay_holes(cli, tmp_path, form):
    (tmp_path / "root").mkdir()
    with (tmp_path / "root/sparse").open("wb") as sparse:
        sparse.seek(1 << 20)
        sparse.write(b"middle")
        sparse.truncate(1 << 30)
    tar = oci.run("tar", "-C", tmp_path / "root", f"--format={form}", "-Sc", ".")
    (layer,) = own_layers(cli, imported(cli, "a", "-", input=tar))
    with (layer / "sparse").open("rb") as sparse:
        assert sparse.read((1 << 20) + 7) == bytes(1 << 20) + b"middle\0"
    status = (layer / "sparse").stat()
    assert status.st_size == 1 << 30 and status.st_blocks < 1000


def test_nothing_in_a_layer_carries_privilege(cli):
    names = ["user.note", "security.capability", "trusted.note", "overlay.opaque"]
    names += [
        f"{kind}.overlay.{key}" for kind in ("user", "trusted") for key in ("opaque", "redirect")
    ]
    attributes = {f"SCHILY.xattr.{name}": "y" for name in [*names, "overlay.redirect"]}
    tar = tar_of(
        entry("folder/", pax_headers=attributes),
        entry("program", mode=0o6755, pax_headers=attributes),
        entry("null", type=tarfile.CHRTYPE, devmajor=1, devminor=3),
        hard_link("null-again", "null"),
        entry("disk", type=tarfile.BLKTYPE, devmajor=8),
        entry("forged-whiteout", type=tarfile.CHRTYPE),
    )
    (layer,) = own_layers(cli, imported(cli, "a", "-", input=tar))
    assert sorted(os.listdir(layer)) == ["folder", "program"]
    assert stat.S_IMODE((layer / "program").stat().st_mode) == 0o755
    assert os.listxattr(layer / "folder") == os.listxattr(layer / "program") == ["user.note"]


def test_shared_layers_last_until_nothing_uses_them(cli, base, tmp_path):
    first = imported(cli, "first", layout_of(tmp_path / "1", base, tar_of(entry("one"))))
    shared, own = own_layers(cli, first)
    # Unpacking that layer again would not bring this along.
    (shared / "marker").touch()
    imported(cli, "second", layout_of(tmp_path / "2", base, tar_of(entry("two")), compress=zstd))
    assert cli.ok("run", "-s", "box", "--image", "second", "ls /marker /two") == "/marker\n/two\n"

    error = cli.error("image", "delete", "second", "missing", "first")
    assert error["code"] == "session_busy" and "box" in error["message"]
    assert "there is no image 'missing'" in error["message"]
    assert cli.error("image", "import", "second", tmp_path / "1")["code"] == "session_busy"
    assert [image["name"] for image in cli.json("image", "list")["images"]] == ["second"]
    assert own.exists()
    assert cli.json("image", "gc") == {"ok": True}
    assert shared.exists() and not own.exists()
    cli.ok("run", "-s", "box", "ls /two")

    cli.ok("session", "delete", "box")
    cli.ok("image", "delete", "second")
    cli.ok("image", "gc")
    oci.assert_nothing_kept(cli.home)


def interrupt_an_import(cli, number):
    """The import waits for the rest of its input, and shows progress meanwhile."""
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    with cli.spawn("image", "import", "slow", "-", **pipes) as importing:
        importing.stdin.write(tar_of(entry("big", b"x" * (4 << 20), uid=7))[: 1 << 20])
        importing.stdin.flush()
        eventually(lambda: list(cli.home.glob("images/drafts/*/*/big")))
        if number == signal.SIGINT:
            assert importing.stderr.readline().startswith(b"hutch: unpacking the archive")
        importing.send_signal(number)
        return importing.wait(PATIENCE)


def test_ctrl_c_leaves_nothing(cli):
    assert interrupt_an_import(cli, signal.SIGINT) == 130
    oci.assert_nothing_kept(cli.home)


def test_gc_clears_what_a_killed_import_left(cli):
    assert interrupt_an_import(cli, signal.SIGKILL) == -9
    assert cli.json("image", "list")["images"] == []
    eventually(lambda: cli.ok("image", "gc") == "" and not list(cli.home.glob("images/*/*")))


@pytest.mark.root
@pytest.mark.parametrize(("kind", "owner"), [(ONE_ID, "0"), (RANGE, "1234")])
def test_a_caller_who_is_not_root_can_import(base, kind, owner):
    closed = tar_of(
        entry("closed/", mode=0, uid=1234),
        entry("closed/file", b"read\n", mode=0, uid=1234),
        entry("bin/.wh.vi"),
        entry("etc/.wh..wh..opq"),
    )
    with calling_as(kind) as cli:
        assert interrupt_an_import(cli, signal.SIGTERM) == 143
        oci.assert_nothing_kept(cli.home)

        layout = layout_of(cli.scratch / "layout", base, closed)
        archive = oci.run("tar", "-C", layout, "--owner=7", "--mode=go=", "-cz", ".")
        image = imported(cli, "a", "-", input=archive)
        assert cli.json("image", "pull", f"oci:{layout}", "b")["id"] == image["id"]
        line = "stat -c %u /closed/file; cat /closed/file; test ! -e /bin/vi -a ! -e /etc/group"
        assert cli.ok("run", "--image", "a", line).split() == [owner, "read"]


def test_the_shell_completes_the_verbs(cli):
    line = f"""hutch() {{ {cli.program} "$@"; }}; source {ROOT}/packaging/hutch.bash
        COMP_WORDS=(hutch image ""); COMP_CWORD=2; _hutch; echo "${{COMPREPLY[@]}}" """
    assert oci.run("bash", "-c", line) == b"import pull list show delete gc\n"
