"""The files of a package registry that has one package for pip and one for npm, both named `tiny`."""

import json
import shutil
import zipfile

from harness import write_files


def write_registry(site, url):
    """`url` is where `site` is served. pip's index is at /simple, and npm's at /npm."""
    (index := site / "simple/tiny").mkdir(parents=True)
    with zipfile.ZipFile(index / "tiny-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", "name = 'tiny for Python'")
        for name, text in {
            "METADATA": "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n",
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            "RECORD": "",
        }.items():
            wheel.writestr(f"tiny-1.0.dist-info/{name}", text)

    package = {"name": "tiny", "version": "1.0.0"}
    versions = {"1.0.0": {**package, "dist": {"tarball": f"{url}/tiny.tar.gz"}}}
    entry = {"name": "tiny", "dist-tags": {"latest": "1.0.0"}, "versions": versions}
    files = {
        "package/package.json": json.dumps(package),
        "package/index.js": "exports.name = 'tiny for Node';",
        "npm/tiny": json.dumps(entry),
    }
    write_files(site, files)
    shutil.make_archive(str(site / "tiny"), "gztar", site, "package")
