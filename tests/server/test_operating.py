"""A server that lives for months: its policy changes, its memory fills, and it is restarted."""

import tarfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import asleep, eventually, running, unique_sleep
from serving import TOKEN, ask, call, create, events, metrics, output_of, reload, serve

import hutch


def policy_of(server, session):
    return call(server, session, "describe")[1]["policy"]


def test_an_old_session_is_held_to_the_new_ceiling_and_carries_on(cli, workspace):
    (workspace / "canary").write_text("canary")
    mount = f'filesystem.mounts = [{{ source = "{workspace}", target = "/data" }}]\n'
    with serve(cli, "-p", cli.policy(mount + 'environment.OLD = "1"'), "--memory", "1G") as server:
        create(server, "s", policy='limits.memory = "800M"\nlimits.cpus = 1')
        assert (
            output_of(server, "s", "echo mine >file; cat /data/canary; echo $OLD$NEW")
            == "canary1\n"
        )
    with serve(
        cli, "-p", cli.policy('environment.NEW = "2"'), "--memory", "500M", "--pids", "999"
    ) as server:
        assert ask(server, "GET", "/v1/sessions/s/file?path=/data/canary")[0] == 404
        assert ask(server, "GET", "/v1/sessions/s/file?path=file") == (200, "mine\n")
        assert output_of(server, "s", "echo $OLD$NEW") == "2\n"
        limits = policy_of(server, "s")["limits"]
        assert (limits["memory"], limits["cpus"], limits["pids"]) == ("500MiB", 1, 512)
        assert 'limits.memory: "800MiB" -> "500MiB"' in str(call(server, "s", "read_audit")[1])

        # A client that still asks for what it always did gets its session, and a new one is refused.
        assert create(server, "s", policy='limits.memory = "800M"\nlimits.cpus = 1')[0] == 200
        assert create(server, "t", policy='limits.memory = "800M"')[0] == 409
        assert "set_policy" in create(server, "s", policy="limits.cpus = 2")[1]["error"]["hint"]
        assert call(server, "s", "set_policy", policy='limits.memory = "800M"')[0] == 409
        assert call(server, "s", "set_policy")[0] == 200
        assert policy_of(server, "s")["limits"]["pids"] == 999

        cli.ok("session", "set-policy", "s", "--memory", "2G")
        assert policy_of(server, "s")["limits"]["memory"] == "500MiB"


def test_a_reload_holds_a_running_sandbox_at_once_and_keeps_its_jobs(cli, tmp_path):
    (policy := tmp_path / "policy.toml").write_text("limits.pids = 200")
    sleep = unique_sleep()
    with serve(cli, "-p", policy, "--pool", "1") as server:
        create(server, "s")
        call(server, "s", "start_job", command=sleep)
        pids = eventually(lambda: asleep(sleep))
        policy.write_text('filesystem.mounts = [{ source = "/absent" }]\nlimits.pids = 9')
        assert "/absent" in reload(server)["message"]
        policy.write_text('limits.pids = 100\nenvironment.NEW = "2"')
        assert reload(server)["event"] == "reloaded"
        assert cli.json("session", "show", "s")["policy"]["limits"]["pids"] == 100
        assert (output_of(server, "s", "echo $NEW"), asleep(sleep)) == ("2\n", pids)
        assert create(server, "pooled")[1]["running"]
        assert output_of(server, "pooled", "echo $NEW") == "2\n"
        call(server, "s", "stop")


def test_a_session_too_large_for_the_new_ceiling_gives_up_its_files(cli):
    cli.ok("run", "-s", "s", "echo mine >file; head -c 20M /dev/urandom >big")
    with serve(
        cli, "-p", cli.policy('limits = { disk = "16M", disk_enforcement = "watchdog" }')
    ) as server:
        status, refusal = call(server, "s", "run_command", command="true")
        assert (status, "remove_file" in refusal["error"]["hint"]) == (409, True)
        box = hutch.connect(server.url, token=TOKEN).session("s")
        assert box.files.read("file") == b"mine\n"
        box.export(archive := cli.scratch / "s.tar")
        with tarfile.open(archive) as tar:
            assert "workspace/big" in tar.getnames()
        box.files.remove("big")
        assert box.run("cat file").stdout == "mine\n"
        assert policy_of(server, "s")["limits"]["disk"] == "16MiB"


def test_the_longest_idle_sandbox_with_no_work_makes_room(cli):
    sleep = unique_sleep()
    with serve(cli, "--memory", "1G", "--max-memory", "4G") as server:
        for name in "job", "cell", "a", "b", "c", "d":
            create(server, name)
        call(server, "job", "start_job", command=sleep)
        call(server, "cell", "run_python", code="x = 41")
        for name in "abacd":
            output_of(server, name, f"echo {name} >file")
        assert [event["session"] for event in events(server, "stopped")] == ["b", "a"]
        assert call(server, "cell", "run_python", code="x + 1")[1]["value"] == "42"
        assert output_of(server, "b", "cat file") == "b\n"

        for name in "bd":
            call(server, name, "start_job", command=sleep)
        eventually(lambda: len(asleep(sleep)) == 3)
        assert call(server, "a", "run_command", command="true")[0] == 503
        call(server, "job", "kill_job", job=1)
        call(server, "job", "read_job", job=1, until_end=True, wait=60)
        output_of(server, "a", "true")
        for name in "cell", "b", "d":
            call(server, name, "stop")


def test_a_sandbox_that_starts_during_a_stop_is_counted(cli):
    with serve(cli, "--memory", "1G") as server, ThreadPoolExecutor() as pool:
        create(server, "s")
        for _ in range(15):
            output_of(server, "s", "true")
            stop = pool.submit(call, server, "s", "stop")
            call(server, "s", "start_job", command=unique_sleep())
            stop.result()
            if cli.json("session", "show", "s")["running"]:
                assert metrics(server)["hutch_reserved_memory_bytes"] == 1 << 30
        call(server, "s", "stop")
        assert metrics(server)["hutch_reserved_memory_bytes"] == 0


def test_overcommit_admits_more_than_the_total(cli):
    with serve(cli, "--memory", "1G", "--max-memory", "2G", "--overcommit", "1.5") as server:
        for name in "abcd":
            create(server, name)
            output_of(server, name, "true")
        assert [event["session"] for event in events(server, "stopped")] == ["a"]
        assert metrics(server)["hutch_reserved_memory_bytes"] == 3 << 30
    assert "--max-memory" in cli.error("serve", "--overcommit", "2")["message"]


@pytest.mark.parametrize("ending", ["terminate", "kill"])
def test_jobs_and_interpreters_outlive_a_restart(cli, ending):
    sleep, others_sleep = unique_sleep(), unique_sleep()
    cli.ok("run", "-s", "other", "--memory", "2G", "--background", others_sleep)
    with serve(cli, "--memory", "1G") as server:
        for name in "job", "cell", "plain":
            create(server, name)
        output_of(server, "plain", "true")
        call(server, "cell", "run_python", code="x = 41")
        call(server, "job", "start_job", command=f"echo begun; {sleep}")
        pids = eventually(lambda: asleep(sleep))
        getattr(server.process, ending)()
    eventually(lambda: not cli.json("session", "show", "plain")["running"])
    with serve(cli, "--memory", "1G") as server:
        assert metrics(server)["hutch_reserved_memory_bytes"] == 2 << 30
        assert asleep(sleep) == pids
        assert call(server, "job", "read_job", job=1)[1]["stdout"] == "begun\n"
        assert call(server, "cell", "run_python", code="x + 1")[1]["value"] == "42"
    with serve(cli, "--idle-stop", "300ms", "--memory", "1G"):
        eventually(
            lambda: not running(sleep) and not cli.json("session", "show", "cell")["running"]
        )
    assert cli.json("session", "show", "other")["policy"]["limits"]["memory"] == "2GiB"
    assert asleep(others_sleep)
    cli.ok("session", "stop", "other")


def test_metrics_show_what_a_job_holds_and_what_was_denied(cli):
    hold = "import time; x = b'x' * (300 << 20); print(flush=True); time.sleep(300)"
    with serve(cli) as server:
        create(server, "s")
        output_of(server, "s", "head -c 5M /dev/urandom >file")
        call(server, "s", "start_job", argv=["python3", "-c", hold])
        call(server, "s", "read_job", job=1, wait=60)
        call(server, "s", "start_job", command="touch /usr/file")
        for _ in range(2):
            ended = call(server, "s", "read_job", job=2, until_end=True, wait=60)[1]["result"]
        eventually(lambda: metrics(server)['hutch_disk_bytes{tenant=""}'] > 5 << 20)
        eventually(
            lambda: metrics(server)['hutch_request_duration_seconds_count{route="read_job"}'] == 3
        )
        now = metrics(server)
        assert 300 << 20 < now['hutch_memory_bytes{tenant=""}'] < 400 << 20
        assert now['hutch_running_jobs{tenant=""}'] == now['hutch_sessions{tenant=""}'] == 1
        assert now['hutch_processes{tenant=""}'] >= 1
        assert now['hutch_cpu_seconds_total{tenant=""}'] > 0
        denials = sum(denial["count"] for denial in ended["blocked"])
        assert now['hutch_blocked_total{layer="filesystem"}'] == denials > 0
        buckets = [
            count
            for name, count in now.items()
            if name.startswith('hutch_request_duration_seconds_bucket{route="read_job"')
        ]
        assert (sorted(buckets), buckets[-1]) == (buckets, 3)
        assert now['hutch_command_duration_seconds_count{tenant=""}'] == 2

        call(server, "s", "stop")
        after = metrics(server)
        assert after['hutch_memory_bytes{tenant=""}'] == 0
        assert (
            after['hutch_cpu_seconds_total{tenant=""}'] >= now['hutch_cpu_seconds_total{tenant=""}']
        )
