"""Each package manager installs from a registry that the test serves, with no flags for the proxy."""

import hashlib
import json
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from harness import write_files

pytestmark = pytest.mark.root


def install(cli, policy, line):
    result = cli.run("-p", cli.policy(policy), line)
    assert (result["exit_code"], result["blocked"]) == (0, []), result["stdout"] + result["stderr"]
    return result["stdout"]


def test_uv(cli, net, rule, tmp_path, python_index):
    (tools := tmp_path / "tools").mkdir()
    (tools / "uv").write_bytes(Path(sys.executable).with_name("uv").read_bytes())
    (tools / "uv").chmod(0o755)
    policy = f"""environment.UV_DEFAULT_INDEX = "{python_index}"
        filesystem.mounts = [{{ source = "{tools}", target = "/opt/uv" }}]\n{rule}"""
    line = """PATH=$PATH:/opt/uv; uv venv -q && uv pip install -q tiny && .venv/bin/tiny
        uv tool install -q tiny && tiny"""
    assert install(cli, policy, line) == "installed\n" * 2


def test_cargo(cli, net, rule):
    write_files(net.site, {
        "tiny-1.0.0/Cargo.toml": '[package]\nname = "tiny"\nversion = "1.0.0"\nedition = "2021"\n',
        "tiny-1.0.0/src/main.rs": 'fn main() { println!("installed") }',
    })  # fmt: skip
    subprocess.run(["tar", "czf", "tiny.crate", "tiny-1.0.0"], cwd=net.site, check=True)
    digest = hashlib.sha256((net.site / "tiny.crate").read_bytes()).hexdigest()
    version = {"name": "tiny", "vers": "1.0.0", "deps": [], "features": {}, "cksum": digest}
    write_files(net.site, {
        "config.json": json.dumps({"dl": net.https + "/{crate}.crate"}),
        "ti/ny/tiny": json.dumps(version),
    })  # fmt: skip
    line = f"cargo install -q --index sparse+{net.https}/ tiny && tiny"
    assert install(cli, rule, line) == "installed\n"


def test_go(cli, net, rule):
    module = "module api.test/tiny\n"
    write_files(net.site / "api.test/tiny/@v", {
        "list": "v0.1.0\n", "v0.1.0.info": '{"Version": "v0.1.0"}', "v0.1.0.mod": module,
    })  # fmt: skip
    with zipfile.ZipFile(net.site / "api.test/tiny/@v/v0.1.0.zip", "w") as archive:
        archive.writestr("api.test/tiny@v0.1.0/go.mod", module)
        archive.writestr(
            "api.test/tiny@v0.1.0/main.go",
            'package main\nimport "fmt"\nfunc main() { fmt.Println("installed") }\n',
        )
    policy = f'environment = {{ GOPROXY = "{net.https}", GOSUMDB = "off" }}\n{rule}'
    assert install(cli, policy, "go install api.test/tiny@v0.1.0 && tiny") == "installed\n"


def test_maven(cli, net, rule):
    """A parent's POM is the one download that needs no plugin."""
    names = "<groupId>test</groupId><artifactId>parent</artifactId><version>1</version>"
    pom = "<project><modelVersion>4.0.0</modelVersion>{}</project>".format
    parent = pom(f"{names}<packaging>pom</packaging>")
    write_files(net.site / "test/parent/1", {
        "parent-1.pom": parent,
        "parent-1.pom.sha1": hashlib.sha1(parent.encode()).hexdigest(),
    })  # fmt: skip
    project = pom(
        f"<parent>{names}</parent><artifactId>tiny</artifactId>"
        f"<repositories><repository><id>central</id><url>{net.https}</url></repository></repositories>"
    )
    line = f"echo '{project}' >pom.xml; mvn -B validate >&2 && cat ~/.m2/repository/test/parent/1/*.pom"
    assert install(cli, rule, line) == parent


def test_gem(cli, net, rule):
    write_files(net.site, {
        "bin/tiny": "#!/usr/bin/env ruby\nputs 'installed'\n",
        "tiny.gemspec": """Gem::Specification.new('tiny', '1.0') { |gem|
            gem.summary = 'a test'; gem.authors = ['tests']; gem.executables = ['tiny'] }""",
    })  # fmt: skip
    script = "mkdir gems; gem build -q tiny.gemspec -o gems/tiny-1.0.gem; gem generate_index -q"
    subprocess.run(["sh", "-ec", script], cwd=net.site, check=True)
    line = f"gem install --clear-sources --source {net.https} tiny >&2 && tiny"
    assert install(cli, rule, line) == "installed\n"
