import zipfile

import pytest
from networks import net  # noqa: F401


@pytest.fixture(params=["", 'methods = ["GET", "HEAD", "POST"]'], ids=["tunnelled", "inspected"])
def rule(request, net):  # noqa: F811
    return net.rule(extra=request.param)


@pytest.fixture
def python_index(net):  # noqa: F811
    """The address of an index with one package, `tiny`, whose command prints "installed"."""
    (index := net.site / "simple/tiny").mkdir(parents=True)
    with zipfile.ZipFile(index / "tiny-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", "def main(): print('installed')")
        for name, text in {
            "METADATA": "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n",
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            "entry_points.txt": "[console_scripts]\ntiny = tiny:main\n",
            "RECORD": "",
        }.items():
            wheel.writestr(f"tiny-1.0.dist-info/{name}", text)
    return f"{net.https}/simple"
