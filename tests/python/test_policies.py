"""Policies that are built in code or read from a file."""

import os

import pytest

import hutch


def test_the_limits_on_snapshots_and_the_audit_log(open_session):
    policy = hutch.Policy(snapshots="64M", audit_size="16M", audit="full")
    stored = open_session(policy=policy).describe()["policy"]
    assert (stored["limits"]["snapshots"], stored["limits"]["audit"]) == ("64MiB", "16MiB")
    assert stored["audit"]["level"] == "full"


def test_a_policy_from_a_pipe_is_not_lost(cli):
    reader, writer = os.pipe()
    with open(reader, "rb"):
        with open(writer, "w") as pipe:
            pipe.write("limits.pids = 77")
        with hutch.Session(policy=f"/dev/fd/{reader}") as box:
            assert box.describe()["policy"]["limits"]["pids"] == 77


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "No such file"), (b"#\xff", "not UTF-8"), (b"#" * (2 << 20), "larger than")],
    ids=["absent", "binary", "huge"],
)
def test_a_bad_policy_file_is_named(cli, tmp_path, content, cause):
    if content:
        (tmp_path / "bad.toml").write_bytes(content)
    with pytest.raises(ValueError, match=rf"bad\.toml: .*{cause}") as caught:
        hutch.Session(policy=tmp_path / "bad.toml")
    assert caught.value.code == "invalid_policy"
