"""Making directories, renaming, and reading all of a job's output."""

import pytest
from harness import eventually
from serving import ask, serve


@pytest.fixture
def call(cli):
    with serve(cli) as server:

        def call(name, status=200, **arguments):
            found, answer = ask(server, "POST", f"/v1/sessions/box/{name}", arguments)
            assert found == status, answer
            return answer

        call.server = server
        cli.ok("session", "create", "box")
        yield call


def test_a_rename_cannot_change_uploads_or_protected_paths(cli, call):
    assert ask(call.server, "PUT", "/v1/sessions/box/upload?name=given", "data")[0] == 200
    call("make_directory", path="a/guarded")
    call("write_file", path="a/guarded/file", content="data")
    call("write_file", path="mine", content="other")
    cli.ok("session", "tighten", "box", "-p", cli.policy('filesystem.protect = ["a/guarded"]'))
    for fixed in ("uploads/given", "a/guarded/file"):
        call("rename_file", 403, path=fixed, to="taken")
        call("rename_file", 403, path="mine", to=fixed)
        call("make_directory", 403, path=f"{fixed}-beside")
    for mounted in ("uploads", "a/guarded", "a"):
        assert "mount point" in call("rename_file", 409, path=mounted, to="b")["error"]["message"]
    assert call("run_command", command="cat uploads/given a/guarded/file")["stdout"] == "datadata"

    call("rename_file", path="mine", to="new/place")
    assert call("run_command", command="ln -s place new/link; cat new/link")["stdout"] == "other"
    link = call("list_files", path="new")["files"][0]
    assert (link["target"], link["uid"], link["gid"]) == ("place", 1000, 1000)
    log = (cli.home / "sessions/box/audit.jsonl").read_text()
    assert "/workspace/new/place" in log and "/workspace/a/guarded/" in log


def test_new_directories_keep_to_a_watched_disk_limit(cli, call):
    policy = 'limits = { disk = "16M", disk_enforcement = "watchdog" }'
    cli.ok("session", "set-policy", "box", "-p", cli.policy(policy))
    call("write_file", path="file", content="data")
    for number in range(200):
        deep = {"path": f"{number}" + "/d" * 500}
        if (status := ask(call.server, "POST", "/v1/sessions/box/make_directory", deep)[0]) != 200:
            break
    assert status == 507
    call("rename_file", 507, path="file", to="new/place")
    call("remove_file", path="0")


def test_a_job_waits_for_a_named_reader(call):
    line = "echo $$; head -c 8M /dev/zero | tr '\\0' x"
    job = call("start_job", command=line, reader="me")["job"]
    eventually(lambda: call("list_jobs")["jobs"][0]["stdout_end"] >= 256 << 10)
    output, state = "", {"running": True}
    while state["running"]:
        state = call("read_job", job=job, reader="me", stdout_from=len(output), wait=5)
        output += state["stdout"]
        assert len(output) == state["stdout_end"]
    assert output.split() == [str(state["pid"]), "x" * (8 << 20)]
