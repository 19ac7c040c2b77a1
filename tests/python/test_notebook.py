"""Cells behave as a notebook's do, and say when their variables are gone."""

import io
import shutil
import struct
import subprocess
import sys
import threading
import zipfile

import pytest
from harness import Server, eventually

import hutch

# The system's Python with nothing but its standard library.
WITHOUT_IPYTHON = "import sys; sys.path[:] = [p for p in sys.path if 'dist-packages' not in p]"


@pytest.fixture
def notebook(cli):
    with hutch.Session() as box:
        yield box


def ok(cell):
    assert cell.error is None, cell.for_model()
    return cell


def sides(png):
    return struct.unpack(">II", png[16:24])


def test_ipythons_syntax_and_magics(notebook):
    ok(notebook.python("name = 'made'"))
    assert ok(notebook.python("!touch {name}\n!ls")).text == "made\nuploads\n"
    assert ok(notebook.python("found = !ls\nfound[0]")).value == "'made'"
    timed = ok(notebook.python("%%time\nx = 6\nx * 7"))
    assert "Wall time" in timed.text and timed.value == "42"
    assert "pip " in ok(notebook.python("%pip --version")).text
    assert ok(notebook.python("%cd /tmp\nimport os; os.getcwd()")).value == "'/tmp'"
    assert "number of items" in ok(notebook.python("len?")).text
    plotted = ok(
        notebook.python("%matplotlib inline\nimport matplotlib.pyplot as plt\nplt.plot([1]);")
    )
    assert (len(plotted.images), plotted.text) == (1, "")
    assert "nosuch" in notebook.python("%nosuch").error
    assert "SyntaxError" in notebook.python("def f(:").error
    assert ok(notebook.python("x")).value == "6"


def test_a_plain_cell_loads_no_ipython(notebook):
    assert notebook.python("import sys; 'IPython' in sys.modules").value == "False"


def test_without_ipython_all_but_the_magics_works(notebook):
    ok(notebook.python(WITHOUT_IPYTHON))
    assert ok(notebook.python("for n in 1, 2:\n    !echo hi")).text == "hi\nhi\n"
    assert "Magics need IPython" in notebook.python("%time 1").error
    assert "Magics" not in notebook.python("def f(:").error
    code = "import asyncio\nclass Page:\n    def _repr_html_(self): return '<b>hi</b>'\ndisplay(Page(), 1)\nawait asyncio.sleep(0, 7)"
    cell = ok(notebook.python(code))
    assert (cell.text, cell.displays) == (
        "<b>hi</b>\n1\n7",
        [hutch.Display("text/html", "<b>hi</b>")],
    )


def test_top_level_await(notebook):
    code = "import asyncio\nlater = asyncio.ensure_future(asyncio.sleep(0.01, 42))\nawait asyncio.sleep(0, 7)"
    assert ok(notebook.python(code)).value == "7"
    assert notebook.python("asyncio.run(asyncio.sleep(0, 1))").value == "1"
    stopped = notebook.python("await asyncio.sleep(300)", timeout=0.3)
    assert (stopped.timed_out, stopped.state_lost) == (True, False)
    assert notebook.python("await later").value == "42"


def test_rich_representations(notebook):
    picture = ok(notebook.python("from PIL import Image\nImage.new('RGB', (3, 2))"))
    assert list(map(sides, picture.images)) == [(3, 2)]
    assert notebook.files.read(picture.figures[0]) == picture.images[0]
    code = "from IPython.display import HTML, Markdown, display\ndisplay(HTML('<i>a</i>'), Image.new('L', (1, 1)))\nMarkdown('# b')"
    cell = ok(notebook.python(code))
    assert [(d.type, d.content) for d in cell.displays] == [
        ("text/html", "<i>a</i>"),
        ("text/markdown", "# b"),
    ]
    assert len(cell.images) == 1 and "# b" in cell.text
    for ending in "figure", "figure.show()":
        code = f"import plotly.graph_objects as go\nfigure = go.Figure(go.Bar(y=[4321]))\n{ending}"
        found = {d.type: d.content for d in ok(notebook.python(code, timeout=60)).displays}
        assert "4321" in found["application/vnd.plotly.v1+json"] and "text/html" in found
    assert len(ok(notebook.python("import pandas\ndisplay(pandas.DataFrame([1]))")).tables) == 1


def test_each_show_gives_the_figure_as_it_is_then(notebook):
    ok(notebook.python("import matplotlib; matplotlib.use('Agg'); import matplotlib.pyplot as plt"))
    cells = {
        "plt.plot([1, 2]); plt.show(); plt.close()": 1,
        "for k in range(3):\n    plt.plot([0, k]); plt.title(str(k)); plt.show()": 3,
        "plt.figure(); plt.figure(); plt.plot([1, 2]); plt.show()": 1,
        "fig, ax = plt.subplots(); ax.plot([1, 2]); fig": 1,
        "ax.set_title('Tides'); fig": 1,
        "plt.plot([1]); plt.savefig('saved.png'); plt.close()": 0,
    }
    assert {code: len(set(ok(notebook.python(code)).images)) for code in cells} == cells

    broken = notebook.python(r"plt.title('$\\nosuch$'); plt.figure(); plt.plot([1])")
    assert len(broken.images) == 1 and "nosuch" in broken.error
    (wide,) = ok(notebook.python("plt.figure(figsize=(300, 2)); plt.plot([1])")).images
    assert 4000 < sides(wide)[0] <= 8000


def wheel(name):
    with zipfile.ZipFile(output := io.BytesIO(), "w") as archive:
        archive.writestr(f"inner/{name}.py", "height = 42\n")
        archive.writestr(f"{name}.pth", "inner\n")
        info = f"{name}-1.0.dist-info"
        archive.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
        archive.writestr(
            f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        archive.writestr(f"{info}/RECORD", "")
    return output.getvalue()


def test_a_package_that_was_just_installed_can_be_imported(notebook):
    path = notebook.upload(wheel("tidelib"), "tidelib-1.0-py3-none-any.whl")
    assert "ModuleNotFoundError" in notebook.python("import tidelib").error
    assert (
        ok(
            notebook.python(f"%pip install -q --no-index {path}\nimport tidelib\ntidelib.height")
        ).value
        == "42"
    )


@pytest.mark.root
@pytest.mark.downloads
@pytest.mark.skipif(not shutil.which("micromamba"), reason="micromamba is not on PATH")
def test_on_condas_newest_python(cli, tmp_path):
    prefix = tmp_path / "conda"
    create = [
        "micromamba",
        "create",
        "-qy",
        "-c",
        "conda-forge",
        "-p",
        prefix,
        "python=3.14",
        "ipython",
    ]
    subprocess.run(create, check=True)
    mounts = [{"source": prefix, "target": "/opt/conda"}]
    policy = hutch.Policy(mounts=mounts, environment={"PATH": "/opt/conda/bin:/usr/bin:/bin"})
    with hutch.Session(policy=policy) as box:
        assert box.python("import sys; sys.version_info[:2]").value == "(3, 14)"
        code = "import concurrent.futures as c\ndef f(x): return x * x\nlist(c.ProcessPoolExecutor(2).map(f, range(3)))"
        assert ok(box.python(code)).text == "[0, 1, 4]"
        ok(box.python("import multiprocessing; multiprocessing.set_start_method('spawn', True)"))
        assert "Wall time" in ok(box.python("%%time\n1")).text
        assert ok(box.python("!echo hi")).text == "hi\n"


def test_a_projects_files_do_not_shadow_the_interpreters_modules(notebook):
    notebook.run("echo 'raise SystemExit' >signal.py; echo 'answer = 42' >mine.py")
    assert ok(notebook.python("import mine; mine.answer")).value == "42"


def test_output_streams_and_changes_are_listed(box):
    pieces = []

    def on_output(stream, piece):
        pieces.append((stream, piece))
        if len(pieces) == 1:
            box.files.write("/tmp/heard", "")

    code = "import os, sys, time\nprint('one')\nwhile not os.path.exists('/tmp/heard'): time.sleep(0.01)\nsys.stderr.write('two')\nopen('made', 'w').close()"
    cell = ok(box.python(code, on_output=on_output, changes=True))
    assert pieces == [("stdout", b"one\n"), ("stderr", b"two")] and cell.text == "one\ntwo"
    assert cell.changes == [hutch.Change("made", "created")] and "created made" in cell.for_model()
    assert "Error" in box.python("print(1); 1 / 0", on_output=lambda *_: None).error


@pytest.mark.parametrize("context", [None, "named"])
def test_restarting_ends_even_a_running_cell(box, context):
    cells = []
    code = "x = 1; open('begun', 'w')\nwhile True: pass"
    runner = threading.Thread(target=lambda: cells.append(box.python(code, context=context)))
    runner.start()
    eventually(lambda: box.run("ls begun").exit_code == 0)
    with pytest.raises(hutch.HutchError, match="another is running"):
        box.python("1", context=context, timeout=0.2)
    assert box.python("2", context="other").value == "2"
    box.restart_python(context)
    runner.join()
    after = box.python("x", context=context)
    assert cells[0].state_lost and "NameError" in after.error and not after.state_lost


def in_a_new_process(code):
    program = "import hutch, sys\nwith hutch.Session('s') as box: cell = box.python(sys.argv[1], context='main')\nprint(cell.value, cell.state_lost)"
    return subprocess.check_output([sys.executable, "-c", program, code], text=True).strip()


def test_a_named_context_is_shared_and_outlasts_its_processes(cli):
    assert in_a_new_process("x = 41") == "False"
    assert in_a_new_process("x + 1") == "42 False"
    assert cli.ok("python", "-s", "s", "x") == "41\n"
    with hutch.Session("s") as box:
        assert "NameError" in box.python("x").error
        box.restart_python("main")
    assert not cli.json("session", "show", "s")["running"]


LOSSES = {
    "stop": lambda box: box.stop(),
    "killed between cells": lambda box: box.run(
        "pkill -9 python3; while pgrep python3; do :; done"
    ),
    "tighten": lambda box: box.tighten(hutch.Policy(file_size="1M")),
    "restore": lambda box: (box.snapshot("now"), box.restore("now")),
}


@pytest.mark.parametrize("loss", LOSSES.values(), ids=LOSSES)
@pytest.mark.parametrize("context", [None, "main"])
def test_state_lost_says_so_once(cli, loss, context):
    with hutch.Session("s") as box:
        assert not box.python("x = 1", context=context).state_lost
        loss(box)
        cells = [box.python("'x' in dir()", context=context) for _ in range(2)]
        assert [(cell.value, cell.state_lost) for cell in cells] == [
            ("False", True),
            ("False", False),
        ]


def test_each_worker_hears_of_a_loss(cli):
    with hutch.Session("s") as first, hutch.Session("s") as second:
        first.python("x = 1", context="main")
        with first.fork("forked") as forked:
            assert forked.python("1", context="main").state_lost
        assert second.python("import os; os.abort()", context="main").state_lost
        assert not second.python("1", context="main").state_lost
        assert first.python("1", context="main").state_lost


def test_state_lost_is_true_to_what_a_server_restart_kept(cli):
    def in_a_new_server(code):
        with Server(cli.home) as server:
            cell = hutch.connect(server.url).session("s").python(code)
        return cell.value, cell.state_lost

    assert in_a_new_server("x = 1; x") == ("1", False)
    assert in_a_new_server("'x' in dir()") == ("True", False)
    cli.ok("session", "stop", "s")
    assert in_a_new_server("'x' in dir()") == ("False", True)


def test_a_client_that_dies_in_mid_cell_does_not_hold_the_context(cli):
    client = cli.spawn("python", "-s", "s", "print('begun')\nwhile True: pass")
    assert client.stdout.readline() == b"begun\n"
    cli.ok("session", "start", "s")
    client.kill()
    client.wait()
    assert cli.json("python", "-s", "s", "1")["value"] == "1"


def test_the_command_line(cli, workspace):
    (workspace / "inner").mkdir()
    code = b"import os; print(os.getcwd(), os.environ['A']); open('new', 'w'); 42"
    done = cli(
        "python", "-w", workspace, "--cwd", "inner", "-e", "A=1", "--changes", "-", input=code
    )
    assert (done.stdout, done.stderr) == (
        b"/workspace/inner 1\n42\n",
        b"hutch: created inner/new\n",
    )
    assert cli("python", "1 / 0").returncode == 1
    assert cli("python", "--timeout", "1s", "while True: pass").returncode == 124
    assert cli("python", "-e", "PYTHONPATH=/tmp", "1").returncode == 1


def test_the_number_of_interpreters_is_capped(box):
    for number in range(16):
        ok(box.python("1", context=f"c{number}"))
    with pytest.raises(hutch.HutchError, match="16 interpreters"):
        box.python("1", context="more")
    box.restart_python("c0")
    ok(box.python("1", context="more"))


def test_output_is_whole_and_in_order_whoever_writes_it(notebook):
    code = """import ctypes, os, sys
for n in range(50):
    print(n)
    os.system(f"echo child {n} >/dev/stderr")
    print("error", n, file=sys.stderr)
# PyDLL keeps the interpreter's lock during the call.
ctypes.PyDLL(None).write(1, b"x" * 300_000, 300_000);"""
    expected = "".join(f"{n}\nchild {n}\nerror {n}\n" for n in range(50)) + "x" * 300_000
    assert ok(notebook.python(code, timeout=60)).text == expected
    assert "ChildProcessError" in notebook.python("os.wait()").error


def test_a_figure_that_is_drawn_on_again_is_shown_again(notebook):
    ok(notebook.python("import matplotlib.pyplot as plt"))
    for code, count in {
        "for n in range(3): axes.clear(); axes.plot([0, n]); plt.show()": 3,
        "figure.show(); axes.set_title('final');": 2,
        "plt.show(); figure.savefig('saved.png'); plt.show()": 1,
        "figure": 1,
    }.items():
        images = ok(notebook.python(f"figure, axes = plt.subplots()\n{code}")).images
        assert len(images) == len(set(images)) == count, code


def test_ipython_keeps_variables_and_reports_errors(notebook):
    ok(notebook.python("In, Out = 120, 80"))
    assert ok(notebook.python("!true\nIn - Out")).value == "40"
    notebook.files.write("bad.py", "1 / 0")
    for code in ["%%time\n1 / 0", "%run bad.py"]:
        assert "ZeroDivisionError" in notebook.python(code).error


def test_values_read_as_they_are(notebook):
    assert [notebook.python(code).value for code in ["1 # note;", "1; # note"]] == ["1", ""]
    small = ok(notebook.python("import pandas; pandas.DataFrame({'p': [1e-12, None]})"))
    assert small.tables[0].data == [[1e-12], [None]]
    assert "<b>x</b>" in ok(notebook.python("display({'text/html': '<b>x</b>'}, raw=True)")).text
    assert "'a': 1" in ok(notebook.python("from IPython.display import *; JSON({'a': 1})")).text
    code = "import PIL.Image as p; p.new('L', (2, 3)).save('a.gif'); display(p.new('CMYK', (4, 5)))"
    assert list(map(sides, ok(notebook.python(f"{code}; Image('a.gif')")).images)) == [
        (4, 5),
        (2, 3),
    ]
