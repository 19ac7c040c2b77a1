"""Real clients, typed as an agent types them, through a tunnel and through inspection."""

import base64
import hashlib
import json
import subprocess

from harness import python


def test_pip_installs_with_no_flags_and_it_lasts(cli, python_index, rule):
    policy = cli.policy(f'environment.PIP_INDEX_URL = "{python_index}"\n{rule}')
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


def test_wget_fetches(cli, net, rule):
    assert "/v1" in cli.ok("run", "-p", cli.policy(rule), f"wget -qO- {net.https}/v1")


def test_apt_reads_a_repository(cli, net, rule):
    (net.site / "Packages").write_text("Package: tiny\nVersion: 1.0\nArchitecture: all\n")
    line = f"""mkdir -p lists/partial; echo 'deb [trusted=yes] {net.https} ./' >sources.list
        own="-o Dir::Etc::SourceList=$PWD/sources.list -o Dir::State::Lists=$PWD/lists -o Dir::Cache=$PWD"
        apt-get $own update >&2 && apt-cache $own pkgnames tiny"""
    assert cli.ok("run", "-p", cli.policy(rule), line) == "tiny\n"


JAVA = """import java.net.*;
import java.net.http.*;
class Fetch {
  public static void main(String[] urls) throws Exception {
    for (String url : urls) {
      System.out.println(((HttpURLConnection) new URL(url).openConnection()).getResponseCode());
      var request = HttpRequest.newBuilder(URI.create(url)).version(HttpClient.Version.HTTP_1_1).build();
      System.out.println(HttpClient.newHttpClient().send(request, HttpResponse.BodyHandlers.discarding()).statusCode());
    }
  }
}"""


def test_both_of_javas_clients(cli, net, rule):
    line = f"cat >Fetch.java; java Fetch.java {net.http}/v1 {net.https}/v1"
    assert cli.ok("run", "-p", cli.policy(rule), line, input=JAVA.encode()) == "200\n" * 4


def test_the_addresses_that_servers_print_stay_inside(cli, net):
    clients = [
        "curl -sfgo /dev/null",
        "wget -qO /dev/null",
        "python3 -c 'import sys, requests; requests.get(sys.argv[1]).raise_for_status()'",
        "python3 -c 'import sys, urllib.request; urllib.request.urlopen(sys.argv[1])'",
    ]
    hosts = ["0.0.0.0", "[::]", "127.0.0.1", "[::1]", "localhost", "$(hostname)"]
    line = """python3 -m http.server --bind :: 2>/dev/null >&2 &
        until curl -so /dev/null localhost:8000; do sleep 0.05; done
    """ + "".join(
        f"{client} http://{host}:8000/ || echo {index} {host}\n"
        for index, client in enumerate(clients)
        for host in hosts
        if not ("urllib" in client and "[" in host)
    )
    result = cli.run("-p", cli.policy(net.rule()), line)
    assert (result["stdout"], result["blocked"]) == ("", [])


def test_learn_keeps_the_rules_that_were_used_and_suggests_the_rest(cli, net):
    policy = cli.policy(net.rule() + net.rule("*.files.test"))
    learnt = cli.ok("learn", "-p", policy, f"curl -s {net.http}/v1 http://other.test:81/")
    assert '\nhost = "api.test"' in learnt and '*.files.test"' not in learnt
    assert '# host = "other.test"\n# ports = [81]' in learnt
