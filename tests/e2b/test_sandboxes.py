from e2b import Sandbox


def test_a_sandbox_runs_until_it_is_killed(server):
    sandbox = Sandbox.create()
    assert sandbox.is_running()
    assert sandbox.kill()
    assert not sandbox.is_running()
    assert not sandbox.kill()
