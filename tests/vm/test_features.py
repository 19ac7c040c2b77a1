"""Features that need a policy of their own, and so a guest of their own."""

import pytest
from harness import PATIENCE, Server, blocked
from images import busybox_root
from machines import in_vm, kernel
from networks import CREDENTIAL

import hutch


def test_network_rules_with_a_hidden_credential(cli, net):
    other = net.https.replace("api", "other")
    line = f"curl -sf {net.https}/v1; curl -s {other}/v1; cat /proc/*/environ"
    result = cli.run("-p", cli.policy(in_vm(net.rule(extra=CREDENTIAL))), line)
    assert [headers["Authorization"] for *_, headers in net.secure.seen] == [
        "Bearer the-real-secret"
    ]
    assert '"path": "/v1"' in result["stdout"] and "the-real-secret" not in str(result)
    assert blocked(result) == [("network", "connect", f"other.test:{net.secure.port}")]


@pytest.mark.root
def test_the_disk_quota(cli):
    result = cli.run("-p", cli.policy(in_vm()), "--disk", "16M", "head -c 20M /dev/zero >a")
    assert blocked(result) == [("limit", "disk", "16MiB")]


@pytest.mark.root
def test_an_image_has_root_and_its_users(cli, tmp_path):
    cli.ok("image", "import", "busybox", busybox_root(tmp_path / "root"))
    with hutch.Session("s", cli.policy(in_vm('filesystem.image = "busybox"'))) as box:
        line = "id -u; mkdir /data; chown app /data; rm /bin/vi; test -e /bin/vi || echo gone"
        assert box.run(line).stdout == "0\ngone\n"
        result = box.run("touch /data/own /etc/other; stat -c %U /data/own", user="app")
        assert result.stdout == "app\n" and "/etc/other" in result.stderr
        box.commit("prepared")
    assert cli.ok("run", "--image", "prepared", "stat -c %U /data/own") == "app\n"


def test_your_own_project_keeps_its_guards(cli, workspace):
    (workspace / ".git/hooks").mkdir(parents=True)
    (workspace / ".env").write_text("a secret")
    policy = cli.policy(in_vm('profile = "coding"\nfilesystem.hide = [".env"]'))
    result = cli.run("-p", policy, "-w", workspace, "cat .env; touch .git/hooks/x made")
    assert "a secret" not in result["stdout"] and (workspace / "made").exists()
    assert not (workspace / ".git/hooks/x").exists()


def test_the_command_allowlist(cli):
    policy = cli.policy(in_vm('commands.allow = ["env", "cat"]'))
    result = cli.run("-p", policy, "echo a | env cat; X=l; env ${X}s /")
    assert result["stdout"] == "a\n" and result["exit_code"] == 126


def test_a_server_counts_the_memory_of_the_whole_machine(cli):
    options = "--listen", "127.0.0.1:0", "--max-memory", "1G", "-p", cli.policy(in_vm())
    with Server(cli.home, *options, token="t" * 20) as server:
        client = hutch.connect(server.url, token=server.token)
        whole = client.session("whole").describe()["policy"]
        assert whole["limits"]["memory"] == "672MiB" and str(kernel()) not in str(whole)
        first, second = (client.session(id, hutch.Policy(memory="256M")) for id in "ab")
        assert first.start("echo ready; sleep 300").read(wait=PATIENCE).stdout == "ready\n"
        with pytest.raises(hutch.HutchError, match="memory"):
            second.run("true")


def test_a_pool_has_booted_before_it_is_asked(cli):
    with hutch.Pool(cli.policy(in_vm()), size=1) as pool, pool.session() as box:
        assert box.run("cat /proc/cpuinfo").stdout.count("TCG") > 0
