"""A virtual machine that cannot start, or that dies, never leaves a command running without it."""

import os
import signal

import pytest
from harness import eventually
from machines import in_vm, kernel, monitors

import hutch


def test_kvm_is_used_or_the_session_is_refused(cli, workspace):
    policy = cli.policy(in_vm(accelerator="kvm"))
    answer = cli.json("run", "-p", policy, "-w", workspace, "touch ran; cat /proc/cpuinfo")
    (row,) = (row for row in cli.json("doctor", "-p", policy)["checks"] if row["name"] == "vm")
    if "error" in answer:
        assert answer["error"]["code"] == "host_not_ready" and "KVM" in answer["error"]["message"]
        assert not (workspace / "ran").exists() and not row["ok"] and row["fix"]
    else:
        assert "TCG" not in answer["stdout"] and row["ok"] and "under KVM" in row["detail"]
    eventually(lambda: not monitors())


def test_a_kernel_that_will_not_do_is_named(cli, tmp_path):
    (tmp_path / "text").write_text("not a kernel")
    (tmp_path / "alone").write_bytes(kernel().read_bytes()[: 1 << 16])
    for name, cause in [
        ("absent", "No such file"),
        ("text", "is not an x86-64 kernel"),
        ("alone", "the modules of"),
    ]:
        policy = cli.policy(in_vm().replace(str(kernel()), str(tmp_path / name)))
        error = cli.error("run", "-p", policy, "true")
        assert error["code"] == "host_not_ready" and cause in error["message"] and error["hint"]


def test_emulation_is_said_to_be_no_boundary(cli):
    assert "not a security boundary" in cli.ok("policy", "show", cli.policy(in_vm()))
    assert "not a security" not in cli.ok("policy", "show", cli.policy(in_vm(accelerator="kvm")))


@pytest.mark.parametrize("wider", ['isolation = "namespaces"', 'vm.accelerator = "emulate"'])
def test_tighten_cannot_give_up_the_machine(cli, wider):
    cli.ok("session", "create", "s", "-p", cli.policy(in_vm(accelerator="kvm")))
    assert (
        cli.error("session", "tighten", "s", "-p", cli.policy(wider))["code"] == "policy_conflict"
    )


def test_a_monitors_death_ends_its_commands_and_keeps_their_files(cli):
    with hutch.Session("s", cli.policy(in_vm())) as box:
        box.start("sleep 300")

        def kill_monitor(*_):
            (monitor,) = monitors()
            os.kill(monitor, signal.SIGKILL)

        result = box.run("seq 9999 >kept; echo written; sleep 300", on_output=kill_monitor)
        assert (result.outcome, result.stdout) == ("cancelled", "written\n")
        assert "virtual machine died" in result.for_model()
        assert box.run("wc -l <kept").stdout == "9999\n"
        ends = [record["outcome"] for record in box.audit() if "outcome" in record]
        assert ends == ["cancelled", "cancelled", "exited"]
        assert box.audit_report().ok
    eventually(lambda: not monitors())
