"""`limits.audit`: a flood stays within it, and hides nothing else."""

import json

from harness import python

LIMIT = 256 << 10
POLICY = '[limits]\naudit = "256KiB"\n[[network.allow]]\nhost = "127.0.0.9"\n'

# The proxy refuses each request, so none leaves it.
FLOOD = r"""
import socket
from concurrent.futures import ThreadPoolExecutor

def ask(_):
    with socket.create_connection(("127.0.0.1", 3128)) as proxy:
        proxy.sendall(b"GET http://127.0.0.8/" + b"a" * 8000 + b" HTTP/1.1\r\nHost: 127.0.0.8\r\n\r\n")
        assert b" 403 " in proxy.recv(100)

list(ThreadPoolExecutor(20).map(ask, range(400)))
"""


def log_bytes(cli):
    return sum(path.stat().st_size for path in cli.home.glob("sessions/s/audit*"))


def test_a_flood_of_refused_requests_is_bounded_and_counted(cli):
    cli.ok("run", "-s", "s", "-p", cli.policy(POLICY), "echo before")
    with cli.spawn("audit", "s", "--follow", "--json") as follower:
        try:
            cli.ok("run", "-s", "s", *python(FLOOD))
            cli.ok("run", "-s", "s", "echo after")
            assert any(json.loads(line).get("line") == "echo after" for line in follower.stdout)
        finally:
            follower.kill()

    assert log_bytes(cli) <= LIMIT
    verdict = cli.json("audit", "s", "--check")
    records = cli.json("audit", "s")["records"]
    requests = [record for record in records if record["event"] == "network"]
    assert verdict["ok"] and verdict["records"] == len(records)
    assert len(requests) + verdict["dropped"] == 400
    assert max(len(request["path"]) for request in requests) <= 1025
    account = cli.ok("audit", "s")
    assert f"dropped {verdict['dropped']} records of refused requests" in account
    assert "echo before" in account and "echo after" in account


def test_commands_go_on_running_when_their_share_is_full(cli):
    cli.ok("session", "create", "s", "-p", cli.policy('[limits]\naudit = "256KiB"'))
    for number in range(30):
        assert cli.ok("run", "-s", "s", f"echo {number} #" + "x" * 12000) == f"{number}\n"
    assert log_bytes(cli) <= LIMIT
    assert cli.json("audit", "s", "--check")["dropped"] > 0
    account = cli.ok("audit", "s")
    assert "echo 0 #" in account and "echo 29 #" in account


def test_lowering_the_limit_cannot_remove_records(cli):
    for _ in range(13):
        cli.ok("run", "-s", "s", "#" + "x" * 16000)
    lower = cli.policy('[limits]\naudit = "256KiB"')
    assert "audit log" in cli.error("session", "tighten", "s", "-p", lower)["message"]
    cli.ok("session", "tighten", "s", "-p", cli.policy('[limits]\naudit = "1MiB"'))
    assert cli.json("session", "show", "s")["policy"]["limits"]["audit"] == "1MiB"


def test_the_limit_is_validated_and_described(cli):
    small = cli.policy('[limits]\naudit = "1KiB"')
    assert "limits.audit must be from 256KiB" in cli.error("policy", "check", small)["message"]
    shown = cli.ok("policy", "show", cli.policy('[limits]\nsnapshots = "5G"'))
    assert "5GiB of snapshots, 256MiB of audit log" in shown
