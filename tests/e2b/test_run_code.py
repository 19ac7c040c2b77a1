"""`run_code`, as E2B's code interpreter SDK and smolagents use it."""

import base64
import threading

import pytest
from e2b import NotFoundException, SandboxException, TimeoutException
from e2b_code_interpreter import Sandbox
from serving import ask


@pytest.fixture(scope="module")
def box(server):
    with Sandbox.create(timeout=3600, envs={"SHARED": "sandbox"}) as made:
        yield made


@pytest.fixture
def context(box):
    yield (made := box.create_code_context())
    box.remove_code_context(made)


def test_cells_share_state_and_are_counted(box, context):
    first = box.run_code("x = 20", context=context)
    assert (first.results, first.execution_count) == ([], 1)
    second = box.run_code("\n    y = x + 1\n    y * 2\n", context=context)
    assert (second.text, second.execution_count) == ("42", 2)
    assert box.run_code("x").error.name == "NameError"
    box.restart_code_context(context)
    again = box.run_code("x", context=context)
    assert (again.error.name, again.execution_count, again.logs.stderr) == ("NameError", 1, [])


def test_output_keeps_its_streams_and_characters(box):
    logs = box.run_code("import sys; print('é\\u2028€' * 50_000); print(2, file=sys.stderr)").logs
    assert ("".join(logs.stdout), "".join(logs.stderr)) == ("é\u2028€" * 50_000 + "\n", "2\n")
    split = r"printf '\xe2\x82'; sleep 0.1; printf '\xac\xff'"
    assert "".join(box.run_code(split, language="bash").logs.stdout) == "€\ufffd"


def test_output_arrives_while_the_cell_runs(box):
    code = (
        "import os, time\nprint('waiting')\nwhile not os.path.exists('/tmp/go'): time.sleep(0.01)"
    )
    go = box.run_code(code, on_stdout=lambda _: box.run_code("touch /tmp/go", language="bash"))
    assert go.error is None


def test_an_error_has_a_name_a_value_and_a_traceback(box):
    error = box.run_code("def f(): raise KeyError('two\\nlines')\nf()").error
    assert (error.name, error.value) == ("KeyError", "'two\\nlines'")
    assert "line 1, in f" in error.traceback
    assert box.run_code("1 +").error.name == "SyntaxError"


def test_an_interpreter_that_dies_is_replaced(box, context):
    error = box.run_code("import os; os._exit(3)", context=context).error
    assert error.name == "SandboxError" and "status 3" in error.value
    assert box.run_code("1 + 1", context=context).text == "2"


def test_results_are_rich(box):
    code = """
import matplotlib.pyplot as plt, pandas as pd
plt.plot([1, 2]); plt.show()
display({'text/latex': 'x^2', 'text/odd': 'y'}, raw=True)
pd.DataFrame({'a': [1.5, None], 'b': ['x', 'y']})"""
    execution = box.run_code(code)
    figure, formula, table = execution.results
    assert base64.b64decode(figure.png).startswith(b"\x89PNG") and not figure.is_main_result
    assert (formula.formats(), formula.extra) == (["latex", "text/odd"], {"text/odd": "y"})
    assert table.is_main_result and "<table" in table.html
    assert table.data == {"a": [1.5, None], "b": ["x", "y"]}
    assert execution.logs.stdout == []
    assert box.run_code("{'a': [1, 2]}").results[0].json == {"a": [1, 2]}


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("python", "import os; print(os.getenv('SHARED'), os.getenv('OWN', 'unset'))"),
        ("bash", "echo $SHARED ${OWN-unset}"),
    ],
)
def test_a_cell_s_variables_are_for_it_alone(box, language, code):
    context = box.create_code_context(language=language)
    own = box.run_code(code, context=context, envs={"SHARED": "cell", "OWN": "too"})
    assert "".join(own.logs.stdout) == "cell too\n"
    assert "".join(box.run_code(code, context=context).logs.stdout) == "sandbox unset\n"


def test_contexts_have_directories_and_can_be_removed(box):
    where = "import os; os.getcwd()"
    assert box.run_code(where).text == "/home/user"
    context = box.create_code_context(cwd="/var/tmp")
    assert box.run_code(where, context=context).text == "/var/tmp"
    assert box.list_code_contexts()[-1] == context
    box.remove_code_context(context)
    assert context not in box.list_code_contexts()
    with pytest.raises(NotFoundException):
        box.run_code("1", context=context)


def test_bash_keeps_its_state_and_reports_a_failure(box):
    context = box.create_code_context(language="bash")
    assert box.run_code("pwd; cd /tmp; x=1", context=context).logs.stdout == ["/home/user\n"]
    failed = box.run_code("echo $PWD $x >&2; (exit 7)", context=context)
    assert (failed.logs.stderr, failed.error.value) == (["/tmp 1\n"], "7")
    assert failed.execution_count == 2
    box.restart_code_context(context)
    assert box.run_code("echo $PWD $x", context=context).logs.stdout == ["/home/user\n"]


def test_other_languages_are_refused_by_name(box):
    with pytest.raises(SandboxException, match="does not support the language 'r'"):
        box.run_code("1", language="r")
    with pytest.raises(SandboxException, match="does not support the language 'java'"):
        box.create_code_context(language="java")


def test_a_client_that_gives_up_interrupts_its_cell_and_keeps_the_variables(box, context):
    box.run_code("import time; x = 1", context=context)
    with pytest.raises(TimeoutException):
        box.run_code("time.sleep(3600)", context=context, timeout=0.3)
    assert box.run_code("x", context=context).text == "1"


def test_killing_the_sandbox_ends_its_cell(server):
    sandbox = Sandbox.create()
    killer = threading.Thread(target=sandbox.kill)
    with pytest.raises(TimeoutException, match="killed"):
        sandbox.run_code(
            "print(1); import time; time.sleep(3600)", on_stdout=lambda _: killer.start()
        )
    killer.join()


def test_cells_are_audited_and_hutch_s_own_stay_plain(server, box):
    box.run_code("marker = 'from e2b'", envs={"PASSWORD": "not-for-the-log"})
    session = f"/v1/sessions/{box.sandbox_id}"
    log = str(ask(server, "POST", f"{session}/read_audit", {})[1])
    assert "marker = 'from e2b'" in log and "not-for-the-log" not in log
    cell = ask(server, "POST", f"{session}/run_python", {"code": "marker"})[1]
    assert (cell["value"], cell["displays"]) == ("'from e2b'", [])


def test_smolagents_runs_code_and_gets_a_final_answer(server):
    from smolagents import AgentLogger, E2BExecutor, FinalAnswerTool, LogLevel
    from smolagents.utils import AgentError

    executor = E2BExecutor([], AgentLogger(LogLevel.OFF))
    try:
        # It runs `pip install` for the packages that its tools import, unless it has done so.
        tools = {"final_answer": FinalAnswerTool()}
        executor.send_tools(tools)
        executor.send_variables({"numbers": (1, 2, 3)})
        step = executor("total = sum(numbers)\nprint('adding')\ntotal")
        assert (step.output, step.logs, step.is_final_answer) == ("6", "adding\n", False)
        assert executor("from PIL import Image\nImage.new('RGB', (3, 2))").output.size == (3, 2)
        with pytest.raises(AgentError, match="ZeroDivisionError"):
            executor("1 / 0")
        final = executor("final_answer({'total': total})")
        assert (final.output, final.is_final_answer) == ({"total": 6}, True)
    finally:
        executor.cleanup()
