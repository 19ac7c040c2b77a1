"""Every operation on a session meets every other, and each answer is checked against a model.

Each round starts one pair of operations and two more at random, as four `hutch` processes. The next
round waits for all four, so a call that only a later stop would release shows as a hang.
HUTCH_TEST_PASSES repeats all the pairs that many times, and HUTCH_TEST_SEED picks other rounds.
"""

import collections
import io
import itertools
import json
import os
import random
import re
import subprocess
import tarfile
import time
from concurrent.futures import ThreadPoolExecutor

from harness import PATIENCE, eventually
from session_model import ABSENT, RUNS, STABLE, STOPS, Call, Round, State, line_of

PASSES = int(os.environ.get("HUTCH_TEST_PASSES", "1"))
SEED = int(os.environ.get("HUTCH_TEST_SEED", "1"))

OPERATIONS = """run run_with_changes start_job start stop put get get_stable ls rm upload snapshot
    restore fork export tighten jobs list show check_audit recreate""".split()  # noqa: SIM905
WRITES = {"put": "note", "upload": "uploads/given"}


class Refused(Exception):
    """A call failed with an error that the model allows."""


class Hung(Exception):
    pass


def is_draft(path):
    """Linux cannot link over a name, so a written file has this one for a moment (docs/sessions.md)."""
    return re.fullmatch(r"((workspace|uploads)/)?\.hutch-draft-[0-9a-f]{12}", path)


def files_in(archive):
    """The workspace and uploads of an export, by their paths from /workspace."""
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        assert tar.getnames()[-1] == "hutch-export.sha256", "an export is cut short"
        return {
            member.name.removeprefix("workspace/"): tar.extractfile(member).read().decode()
            for member in tar
            if member.isfile()
            and member.name.startswith(("workspace/", "uploads/"))
            and not is_draft(member.name)
        }


def check_files(found, possible):
    for path in sorted({*found, *possible}):
        content = found.get(path, ABSENT)
        assert content in possible[path], f"{path} is wrongly {content!r:.30}"


class Operations:
    """One method for each operation, which makes the call and checks its answer."""

    def __init__(self, cli, round):
        self.cli = cli
        self.round = round
        self.possible = round.files_during()

    def ask(self, *arguments, allowed=(), input=b""):
        try:
            done = self.cli(*arguments, "--json", input=input, timeout=PATIENCE / 2)
        except subprocess.TimeoutExpired:
            raise Hung("the call did not return") from None
        if done.returncode == 125:
            code = json.loads(done.stdout[done.stdout.rindex(b'{"error"') :])["error"]["code"]
            missing = ["session_not_found"] if self.round.count("recreate") else []
            assert code in ("session_busy", *missing, *allowed), done.stdout.decode()[-300:]
            raise Refused
        assert done.returncode == 0 or (arguments[0] == "run" and done.stdout), done
        return done.stdout

    def json(self, *arguments, **options):
        return json.loads(self.ask(*arguments, **options))

    def not_found_if_absent(self, path):
        return ["not_found"] if ABSENT in self.possible[path] else []

    def run(self, call, *flags):
        result = self.json("run", "-s", "s", *flags, line_of(call))
        for change in result.get("changes") or []:
            self.check_change(change["path"], change["kind"])
        if result["outcome"] == "cancelled":
            assert self.round.count(*STOPS), "nothing stopped the sandbox of a cancelled command"
            raise Refused
        assert (result["outcome"], result["exit_code"]) == ("exited", 0), result
        assert (result["stdout"] or ABSENT) in self.possible["stable-0"], result
        return result

    def check_change(self, path, kind):
        if is_draft(path):
            return
        assert path not in STABLE, f"a stable file is reported as {kind}"
        assert len(self.possible[path]) > 1 or self.is_rewritten(path), f"{path} is not {kind}"

    def is_rewritten(self, path):
        return any(path in call.writes for call in self.round.calls)

    def run_with_changes(self, call):
        changes = self.run(call, "--changes").get("changes")
        # A stop can leave no way to tell what changed, but then there must be no list.
        if changes is not None or not self.round.count(*STOPS):
            own = {"path": f"mark-{call.number}", "kind": "created"}
            assert own in changes, f"the command's own file is not among {changes}"

    def start_job(self, call):
        result = self.json("run", "-s", "s", "--background", line_of(call))
        if result.get("outcome") == "cancelled" and self.round.count(*STOPS):
            raise Refused
        call.job = result["job"]

    def start(self, _):
        self.ask("session", "start", "s")

    def stop(self, _):
        self.ask("session", "stop", "s")

    def put(self, call):
        self.ask("files", "put", "s", "-", "note", input=call.writes["note"].encode())

    def get(self, _, path="note"):
        content = self.ask("files", "get", "s", path, "-", allowed=self.not_found_if_absent(path))
        assert content.decode() in self.possible[path], f"{path} is wrongly {content!r:.30}"

    def get_stable(self, call):
        self.get(call, "stable-1")

    def ls(self, _):
        sizes = {file["name"]: file["size"] for file in self.json("files", "ls", "s")["files"]}
        sizes = {name: size for name, size in sizes.items() if not is_draft(name)}
        for path in sorted({*sizes, *self.possible} - {"uploads", "uploads/given"}):
            expected = {
                content if content is ABSENT else len(content) for content in self.possible[path]
            }
            assert sizes.get(path, ABSENT) in expected, f"{path} has the size {sizes.get(path)}"

    def rm(self, _):
        others = self.round.count("rm") > 1 or self.round.count("restore", "recreate")
        may_be_absent = others or "note" not in self.round.before.files
        self.ask("files", "rm", "s", "note", allowed=["not_found"] if may_be_absent else [])

    def upload(self, call):
        (directory := self.cli.scratch / f"upload-{call.number}").mkdir()
        (directory / "given").write_text(call.writes["uploads/given"])
        self.ask("upload", "s", directory / "given")

    def snapshot(self, _):
        self.ask("session", "snapshot", "s", "saved")

    def restore(self, _):
        is_there = self.round.before.snapshot and not self.round.count("recreate")
        self.ask("session", "restore", "s", "saved", allowed=[] if is_there else ["not_found"])

    def fork(self, call):
        copy = self.json("session", "fork", "s", name := f"fork-{call.number}")
        archive = self.cli("session", "export", name, "-").stdout
        self.cli.ok("session", "delete", name)
        check_files(files_in(archive), self.possible)
        assert copy["policy"]["limits"]["pids"] in self.round.pids_during()

    def export(self, call):
        self.ask("session", "export", "s", path := self.cli.scratch / f"{call.number}.tar")
        check_files(files_in(path.read_bytes()), self.possible)

    def tighten(self, call):
        overtaken = min(self.round.pids_during()) < call.pids
        policy = self.cli.policy(f"limits.pids = {call.pids}")
        self.ask("session", "tighten", "s", "-p", policy, allowed=["policy_conflict"] * overtaken)

    def jobs(self, _):
        jobs = self.json("session", "jobs", "s")["jobs"]
        if not self.round.count(*STOPS):
            assert self.round.before.jobs <= {job["job"] for job in jobs if job["running"]}, jobs

    def list(self, _):
        running = {each["id"]: each["running"] for each in self.json("session", "list")["sessions"]}
        assert "s" in running or self.round.count("recreate"), "the session is not listed"
        assert running.get("s") or not self.round.stays_up(), "the session is listed as stopped"
        assert all(name == "s" or name.startswith("fork-") for name in running), running

    def show(self, _):
        shown = self.json("session", "show", "s")
        assert shown["policy"]["limits"]["pids"] in self.round.pids_during()
        assert shown["running"] or not self.round.stays_up(), "the session is shown as stopped"
        if not self.round.count("recreate"):
            assert shown["snapshots"] or not self.round.before.snapshot, "the snapshot is not shown"
        if ABSENT not in self.possible["stable-0"]:
            assert shown["disk"]["files"] >= len(STABLE), f"files are not counted: {shown['disk']}"

    def check_audit(self, _):
        report = self.json("audit", "s", "--check")
        assert report["ok"] and report["records"] > 0 and report["torn_lines"] == 0, report

    def recreate(self, _):
        self.ask("session", "delete", "s")
        raced = self.round.count("recreate", *RUNS) > 1
        seed = self.cli.scratch / "seed.tar"
        self.ask("session", "import", "s", seed, allowed=["session_exists"] * raced)


class Trial:
    """Plays rounds on the session `s`, and collects whatever the model does not allow."""

    def __init__(self, cli):
        self.cli = cli
        self.chance = random.Random(SEED)
        self.numbers = itertools.count()
        self.problems = []
        self.has_hung = False
        self.successes = collections.Counter()
        self.state = State()
        cli.ok("session", "create", "s")
        for path, content in STABLE.items():
            cli.ok("files", "put", "s", "-", path, input=content.encode())
        cli.ok("session", "export", "s", cli.scratch / "seed.tar")

    def plan(self, operation):
        call = Call(operation, next(self.numbers), self.chance.uniform(0, 0.008))
        if operation in WRITES:
            call.writes = {WRITES[operation]: f"from call {call.number}\n" * 100}
        elif operation == "rm":
            call.writes = {"note": ABSENT}
        elif operation in ("run", "run_with_changes"):
            call.writes = {f"mark-{call.number}": ""}
        elif operation == "tighten":
            call.pids = self.state.pids - self.chance.randint(1, 4)
        return call

    def play(self, pair, pool):
        operations = [*pair, *self.chance.choices(OPERATIONS, k=2)]
        if "recreate" in operations:
            self.check_log()
        self.start_or_stop(self.chance.choice(["start", "stop", None]))
        round = Round(self.state, [self.plan(operation) for operation in operations])
        checked = Operations(self.cli, round)

        def make(call):
            time.sleep(call.delay)
            try:
                getattr(checked, call.operation)(call)
                call.succeeded = True
            except Refused:
                pass
            except (AssertionError, Hung) as problem:
                self.has_hung |= isinstance(problem, Hung)
                self.note(f"{call.operation} among {operations}", problem)

        list(pool.map(make, round.calls))
        self.successes.update(call.operation for call in round.calls if call.succeeded)
        try:
            self.settle(round)
        except AssertionError as problem:
            self.note(f"after {operations}", problem)
            self.start_again()

    def note(self, when, problem):
        self.problems.append(f"{when}: {str(problem).splitlines()[0]:.400}")

    def start_or_stop(self, verb):
        if verb:
            self.cli.ok("session", verb, "s")
            self.state.kept_up = verb == "start"
        if verb == "stop":
            self.state.jobs = set()

    def settle(self, round):
        """Reads the state that a round has left, and checks that the round could have led to it."""
        shown = self.cli.json("session", "show", "s")
        if "error" in shown:
            assert round.count("recreate") and not round.succeeded("recreate"), shown
            return self.start_again()
        files = files_in(self.cli("session", "export", "s", "-").stdout)
        check_files(files, round.files_after())
        pids = shown["policy"]["limits"]["pids"]
        assert pids in round.pids_after(), f"limits.pids is wrongly {pids}"
        if not round.count("recreate") and (round.before.snapshot or round.succeeded("snapshot")):
            assert shown["snapshots"] == ["saved"], "the snapshot is lost"
        self.state = round.next_state(files, pids, bool(shown["snapshots"]))
        assert shown["running"] or not self.state.kept_up, "the sandbox was not kept up"
        if round.succeeded("stop", "restore") and not round.count("start", "start_job"):
            eventually(lambda: not self.cli.json("session", "show", "s")["running"])
        if not STABLE.items() <= files.items():
            self.start_again()

    def start_again(self):
        self.cli("session", "delete", "s")
        self.cli.ok("session", "import", "s", self.cli.scratch / "seed.tar")
        self.state = State()

    def check_log(self):
        """Once the sandbox has stopped, the log has the start and the end of every command."""
        self.start_or_stop("stop")
        records = self.cli.json("audit", "s")["records"]
        started = {r["seq"]: r["line"] for r in records if r["event"] == "command_started"}
        ended = sorted(r["started"] for r in records if r["event"] == "command_ended")
        if ended != sorted(started):
            unended = [line for seq, line in started.items() if seq not in ended]
            self.note("audit log", f"{len(started)} starts, {len(ended)} ends; open: {unended}")
        if unlogged := self.state.commands - set(started.values()):
            self.note("audit log", f"these commands are missing: {unlogged}")


def test_no_call_hangs_or_gives_a_wrong_answer(cli):
    trial = Trial(cli)
    pairs = list(itertools.combinations_with_replacement(OPERATIONS, 2)) * PASSES
    trial.chance.shuffle(pairs)
    with ThreadPoolExecutor(4) as pool:
        for pair in pairs:
            trial.play(pair, pool)
            if trial.has_hung or len(trial.problems) >= 30:
                break
    trial.check_log()
    assert not trial.problems, "\n".join([f"With HUTCH_TEST_SEED={SEED}:", *trial.problems])
    # Refusing every call would satisfy the model. Each operation is tried about 44 times in a pass.
    # `get` and `rm` succeed only while their file exists, which under some seeds is seldom.
    least = dict.fromkeys(OPERATIONS, 10 * PASSES) | {"get": PASSES, "rm": PASSES}
    assert all(trial.successes[name] >= least[name] for name in OPERATIONS), trial.successes
