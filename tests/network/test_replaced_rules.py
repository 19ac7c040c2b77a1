"""Network rules under `set-policy`."""

from harness import asleep, eventually, unique_sleep


def test_rules_are_added_to_a_sandbox_with_no_proxy_and_then_change_while_it_runs(cli, net):
    def replace(toml):
        cli.ok("session", "set-policy", "s", "-p", cli.policy(toml))
        cli.ok("session", "start", "s")

    def reaches(host):
        url = net.https.replace("api.test", host)
        return cli.run("-s", "s", f"curl -sf {url}/v1")["exit_code"] == 0

    cli.ok("session", "create", "s")
    cli.ok("session", "start", "s")
    assert not reaches("api.test")
    replace(net.rule())
    assert reaches("api.test") and not reaches("other.test")

    sleep = unique_sleep()
    cli.ok("run", "-s", "s", "--background", sleep)
    eventually(lambda: asleep(sleep))
    replace(net.rule("other.test"))
    assert reaches("other.test") and not reaches("api.test") and asleep(sleep)

    replace(net.rule(extra='credential = {header = "X-Key", from_env = "API_TOKEN"}'))
    assert reaches("api.test")
    assert net.secure.seen[-1][2]["X-Key"] == "the-real-secret"
    replace("")
    assert not reaches("api.test")
