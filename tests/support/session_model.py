"""What one session may hold while a few calls on it overlap, and after they have all returned.

Calls come in rounds, and the state is known exactly between two rounds. Within a round the calls
can take effect in any order, so the model gives each file a set of possible contents.
"""

from collections import defaultdict
from dataclasses import dataclass, field

# No call writes or removes these.
STABLE = {f"stable-{number}": f"content {number}\n" * 50 for number in range(8)}
ABSENT = None
DEFAULT_PIDS = 512

# `hutch run -s` makes a missing session, so these can put an empty one in a deleted one's place.
RUNS = {"run", "run_with_changes", "start_job"}
STOPS = {"stop", "restore", "recreate"}


@dataclass
class Call:
    operation: str
    number: int  # Unique within the test.
    delay: float
    writes: dict = field(default_factory=dict)  # What it tries to put in each file.
    pids: int | None = None  # The limit that it tries to set.
    job: int | None = None  # The job that it started.
    succeeded: bool = False


@dataclass
class State:
    files: dict = field(default_factory=lambda: dict(STABLE))
    snapshot: dict | None = None  # The contents that each file may have in the snapshot.
    pids: int = DEFAULT_PIDS
    kept_up: bool = False  # Whether the sandbox is certain to be running.
    jobs: set = field(default_factory=set)  # The jobs that are certain to be running.
    commands: set = field(default_factory=set)  # The lines that the audit log is certain to have.


def possibilities(*sources):
    """Unites maps from a path to its possible contents. A path that a map lacks is absent in it."""
    united = defaultdict(lambda: {ABSENT})
    for path in {path for source in sources for path in source}:
        united[path] = set().union(*(source.get(path, {ABSENT}) for source in sources))
    return united


def exactly(files):
    return {path: {content} for path, content in files.items()}


class Round:
    def __init__(self, before, calls):
        self.before = before
        self.calls = calls

    def count(self, *operations):
        return sum(call.operation in operations for call in self.calls)

    def succeeded(self, *operations):
        return [call for call in self.calls if call.operation in operations and call.succeeded]

    def replacements(self):
        """The trees that may take the place of all the session's files."""
        trees = []
        if self.count("restore") and self.before.snapshot:
            trees.append(self.before.snapshot)
        if self.count("recreate"):
            trees += [exactly(STABLE), *([{}] if self.count(*RUNS) else [])]
        return trees

    def with_writes(self, trees):
        possible = possibilities(*trees)
        for call in self.calls:
            for path, content in call.writes.items():
                possible[path].add(content)
        return possible

    def files_during(self):
        return self.with_writes([exactly(self.before.files), *self.replacements()])

    def files_after(self):
        """A call that succeeded has taken effect, unless another one has undone it."""
        if self.count("recreate") or (self.count("restore") and self.count("snapshot")):
            return self.files_during()
        if self.succeeded("restore"):
            return self.with_writes(self.replacements())
        possible = self.files_during()
        for path in {path for call in self.calls if call.succeeded for path in call.writes}:
            possible[path] = {call.writes[path] for call in self.calls if path in call.writes}
        return possible

    def pids_during(self):
        tried = {call.pids for call in self.calls if call.pids}
        return {self.before.pids, *tried, *([DEFAULT_PIDS] if self.count("recreate") else [])}

    def pids_after(self):
        if self.count("recreate"):
            return self.pids_during()
        highest = min((call.pids for call in self.succeeded("tighten")), default=self.before.pids)
        return {pids for pids in self.pids_during() if pids <= highest}

    def stays_up(self):
        return self.before.kept_up and not self.count(*STOPS)

    def next_state(self, files, pids, has_snapshot):
        after = State(files, pids=pids)
        if has_snapshot:
            old = [self.before.snapshot] if self.before.snapshot else []
            new = [self.files_during()] if self.count("snapshot") else []
            after.snapshot = possibilities(*new, *([] if self.succeeded("snapshot") else old))
        if not self.count(*STOPS):
            after.kept_up = self.before.kept_up or bool(self.succeeded("start", "start_job"))
            after.jobs = self.before.jobs | {call.job for call in self.succeeded("start_job")}
        if not self.count("recreate"):
            after.commands = self.before.commands | {line_of(c) for c in self.succeeded(*RUNS)}
        return after


def line_of(call):
    """The command line of a call that runs one."""
    if call.operation == "start_job":
        return f"exec sleep 1000.{call.number}"
    return f"cat stable-0; : >mark-{call.number}"
