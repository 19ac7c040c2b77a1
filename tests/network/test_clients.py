"""Real clients, typed as an agent types them, through a tunnel and through inspection."""

import base64
import hashlib
import json
import subprocess
import zipfile

import pytest
from harness import python

pytestmark = pytest.mark.root


@pytest.fixture(params=["", 'methods = ["GET", "HEAD", "POST"]'], ids=["tunnelled", "inspected"])
def rule(request, net):
    return net.rule(extra=request.param)


def test_pip_installs_with_no_flags_and_it_lasts(cli, net, rule):
    (index := net.site / "simple/tiny").mkdir(parents=True)
    with zipfile.ZipFile(index / "tiny-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", "def main(): print('installed')")
        for name, text in {
            "METADATA": "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n",
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            "entry_points.txt": "[console_scripts]\ntiny = tiny:main\n",
            "RECORD": "",
        }.items():
            wheel.writestr(f"tiny-1.0.dist-info/{name}", text)
    policy = cli.policy(f'environment.PIP_INDEX_URL = "{net.https}/simple"\n{rule}')
    result = cli.run("-s", "s", "-p", policy, "pip install tiny")
    assert (result["exit_code"], result["blocked"]) == (0, []), result
    assert cli.ok("run", "-s", "s", "python3 -c 'import tiny' && tiny") == "installed\n"


def test_npm_installs(cli, net, rule):
    (package := net.site / "package").mkdir()
    (package / "package.json").write_text('{"name": "tiny", "version": "1.0.0"}')
    (package / "index.js").write_text("console.log('installed')")
    subprocess.run(["tar", "czf", "tiny.tgz", "package"], cwd=net.site, check=True)
    digest = base64.b64encode(
        hashlib.sha512((net.site / "tiny.tgz").read_bytes()).digest()
    ).decode()
    version = {
        "name": "tiny",
        "version": "1.0.0",
        "dist": {"tarball": f"{net.https}/tiny.tgz", "integrity": f"sha512-{digest}"},
    }
    (net.site / "tiny").write_text(
        json.dumps(
            {"name": "tiny", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
        )
    )
    policy = cli.policy(f'environment.npm_config_registry = "{net.https}"\n{rule}')
    assert (
        cli.ok("run", "-p", policy, "npm install tiny >&2 && node -e 'require(`tiny`)'")
        == "installed\n"
    )


def test_git_clones(cli, net, rule):
    script = """git init -q source; cd source; echo cloned >file; git add file
        git -c user.name=test -c user.email=test@example.com commit -qm start; git update-server-info"""
    subprocess.run(["sh", "-ec", script], cwd=net.site, check=True)
    assert (
        cli.ok(
            "run", "-p", cli.policy(rule), f"git clone -q {net.https}/source/.git c && cat c/file"
        )
        == "cloned\n"
    )


def test_python_requests_and_urllib(cli, net, rule):
    job = f"""import requests, urllib.request
with requests.Session() as s: print(sum(s.post(url + '/v1', bytes(3000000)).json()['size'] for url in ['{net.http}', '{net.https}'] * 2))
print(urllib.request.urlopen('{net.https}/v1').status)"""
    assert cli.ok("run", "-p", cli.policy(rule), *python(job)).split() == ["12000000", "200"]


def test_node_through_connect(cli, net, rule):
    script = f"""const proxy = new URL(process.env.https_proxy);
        require('http').request({{host: proxy.hostname, port: proxy.port, method: 'CONNECT', path: '{net.https[8:]}'}})
          .on('connect', (_, socket) => require('https').get('{net.https}/v1', {{socket, agent: false}},
            reply => console.log(reply.resume().statusCode))).end()"""
    assert cli.ok("run", "-p", cli.policy(rule), "--", "node", "-e", script) == "200\n"


def test_learn_keeps_the_rules_that_were_used_and_suggests_the_rest(cli, net):
    policy = cli.policy(net.rule() + net.rule("*.files.test"))
    learnt = cli.ok("learn", "-p", policy, f"curl -s {net.http}/v1 http://other.test:81/")
    assert '\nhost = "api.test"' in learnt and '*.files.test"' not in learnt
    assert '# host = "other.test"\n# ports = [81]' in learnt
