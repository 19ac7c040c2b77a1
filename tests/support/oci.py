"""Images for tests to import: real ones from umoci, and any others made byte by byte."""

import contextlib
import gzip
import hashlib
import io
import json
import platform
import re
import subprocess
import tarfile

from harness import eventually, write_files
from images import busybox_root

ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
OCI = "application/vnd.oci.image"

# What `umoci_image` gives for SURVEY.
SURVEY = "echo $(id -u) $PWD $GREETING; cat /opt/changed /opt/second; echo /opt/* /srv/*"
SURVEYED = "1234 /opt hello there\nnew\n2\n/opt/changed /opt/kept /opt/second /srv/only\n"


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, **options).stdout


def umoci_image(directory):
    """A layout whose image `v1` has busybox, and layers that add, change and delete files."""
    layout, bundle = directory / "layout", directory / "bundle"
    image = f"--image={layout}:v1"
    run("umoci", "init", f"--layout={layout}")
    run("umoci", "new", image)
    run("umoci", "unpack", "--rootless", image, bundle)
    root = bundle / "rootfs"
    files = dict.fromkeys(["opt/kept", "opt/gone", "opt/changed", "opt/tree/a", "srv/old"], "old\n")
    busybox_root(root, files)
    run("umoci", "repack", "--refresh-bundle", image, bundle)
    run("rm", "-r", root / "opt/gone", root / "opt/tree")
    write_files(root, {"opt/changed": "new\n", "opt/second": "2\n"})
    run("umoci", "repack", image, bundle)
    write_files(directory / "srv", {"only": "3\n"})
    run("umoci", "insert", "--rootless", "--opaque", image, directory / "srv", "/srv")
    settings = ["user=app", "workingdir=/opt", "env=GREETING=hello there"]
    run("umoci", "config", image, *(f"--config.{setting}" for setting in settings))
    run("umoci", "gc", f"--layout={layout}")
    return layout


def skopeo_copy(source, destination, *options):
    run("skopeo", "copy", "--quiet", *options, source, destination)


def entry(name, content=b"", **fields):
    """A tar's member. It is a directory if `name` ends in a slash."""
    info = tarfile.TarInfo(name)
    info.size = len(content)
    if name.endswith("/"):
        info.type, info.mode = tarfile.DIRTYPE, 0o755
    for field, value in fields.items():
        setattr(info, field, value)
    return info, content


def symlink(name, target):
    return entry(name, type=tarfile.SYMTYPE, linkname=str(target))


def hard_link(name, target):
    return entry(name, type=tarfile.LNKTYPE, linkname=str(target))


def tar_of(*entries):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w", format=tarfile.PAX_FORMAT) as tar:
        for info, content in entries:
            tar.addfile(info, io.BytesIO(content))
    return out.getvalue()


def sha256(content):
    return hashlib.sha256(content).hexdigest()


class Layout:
    """An OCI layout. Each method gives a descriptor, and `index` gives the directory."""

    def __init__(self, path):
        self.path = path
        (path / "blobs/sha256").mkdir(parents=True)
        (path / "oci-layout").write_text('{"imageLayoutVersion": "1.0.0"}')

    def file_of(self, descriptor):
        return self.path / "blobs" / descriptor["digest"].replace(":", "/")

    def blob(self, content, kind):
        if not isinstance(content, bytes):
            content = json.dumps(content).encode()
        digest = f"sha256:{sha256(content)}"
        descriptor = {"mediaType": f"{OCI}.{kind}", "digest": digest, "size": len(content)}
        self.file_of(descriptor).write_bytes(content)
        return descriptor

    def image(self, *tars, compress=gzip.compress, **fields):
        """`fields` replace those of its configuration."""
        rootfs = {"type": "layers", "diff_ids": [f"sha256:{sha256(tar)}" for tar in tars]}
        config = {"os": "linux", "architecture": ARCHITECTURE, "rootfs": rootfs, **fields}
        self.layers = [self.blob(compress(tar), "layer.v1.tar+gzip") for tar in tars]
        self.config = self.blob(config, "config.v1+json")
        return self.manifest()

    def manifest(self):
        manifest = {"schemaVersion": 2, "config": self.config, "layers": self.layers}
        return self.blob(manifest, "manifest.v1+json")

    def nested(self, *manifests):
        return self.blob({"schemaVersion": 2, "manifests": manifests}, "index.v1+json")

    def index(self, *manifests):
        index = {"schemaVersion": 2, "manifests": manifests}
        (self.path / "index.json").write_text(json.dumps(index))
        return self.path


def layout_of(path, *tars, **fields):
    layout = Layout(path)
    return layout.index(layout.image(*tars, **fields))


def assert_nothing_kept(home):
    assert list(home.glob("images/*/*")) == []


# The password of the user "agent" is "open-sesame". The registry takes only bcrypt.
HTPASSWD = "agent:$2b$04$4jx8Rr2wGRyVqfDWC5Xm3eMP0G0AXw1jvyrIx9Hv68DIzTTkdME3a\n"


@contextlib.contextmanager
def registry(directory, with_password=False):
    """Runs Debian's docker-registry on loopback with its data in `directory`, and gives HOST:PORT."""
    name = "private" if with_password else "public"
    config = {
        "version": "0.1",
        "log": {"level": "info", "accesslog": {"disabled": True}},
        "storage": {"filesystem": {"rootdirectory": str(directory / "data")}},
        "http": {"addr": "127.0.0.1:0"},
    }
    if with_password:
        (directory / "htpasswd").write_text(HTPASSWD)
        config["auth"] = {"htpasswd": {"realm": "tests", "path": str(directory / "htpasswd")}}
    (directory / f"{name}.yml").write_text(json.dumps(config))
    log = directory / f"{name}.log"
    command = ["docker-registry", "serve", directory / f"{name}.yml"]
    with log.open("w") as out, subprocess.Popen(command, stdout=out, stderr=out, env={}) as server:
        try:
            yield eventually(lambda: re.search(r'listening on ([\d.:]+)"', log.read_text()))[1]
        finally:
            server.kill()
