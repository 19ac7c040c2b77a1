"""The control for `./dev test proxy`, which runs the network tests on a proxy with sanitizers."""

import os
import signal

from harness import eventually


def test_a_confined_proxy_can_still_report_a_fault(cli, net):
    cli.ok("run", "-s", "s", "-p", cli.policy(net.rule()), "--background", "sleep 600")
    (proxy,) = net.proxy.pids()
    os.kill(proxy, signal.SIGSEGV)
    eventually(lambda: not net.proxy.pids())
    assert "ERROR: AddressSanitizer: SEGV" in net.proxy.log.read_text()
    net.proxy.log.write_text("")
