"""A data analyst's whole job: a folder of files, analysed by two web workers in turn."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

from harness import write_files

import hutch

LOAD = """%matplotlib inline
import pathlib, pandas as pd
files = sorted(pathlib.Path("uploads/sales").rglob("*.csv"))
sales = pd.concat(pd.read_csv(f, encoding="utf-8-sig").assign(region=f.parent.name) for f in files)
len(sales)"""
REPORT = """import matplotlib.pyplot as plt
!mkdir -p report/charts
totals = sales.groupby("region").total.sum()
for region, rows in sales.groupby("region"):
    rows.plot(x="month", y="total", title=region)
    plt.savefig(f"report/charts/{region}.png")
    plt.show()
totals.to_frame().to_excel("report/totals.xlsx")
totals.to_dict()"""


def first_request(folder):
    with hutch.Session("visitor") as box:
        box.upload(folder)
        return box.python(LOAD, context="main")


def second_request(results):
    with hutch.Session("visitor") as box:
        cell = box.python(REPORT, context="main", changes=True)
        box.files.download("report", results)
        return cell


def in_a_new_worker(request, argument):
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as worker:
        return worker.submit(request, argument).result()


def test_two_workers_analyse_a_folder(cli, tmp_path):
    files = {
        "north/2030.csv": "month,total\n1,20\n2,35\n",
        "north/2031.csv": "\ufeffmonth,total\r\n13,5\r\n",
        "süd/2030.csv": "month,total\n1,7\n2,8\n",
    }
    write_files(tmp_path / "sales", files)
    assert in_a_new_worker(first_request, tmp_path / "sales").text == "5"

    cell = in_a_new_worker(second_request, tmp_path / "results")
    assert (cell.error, cell.state_lost, cell.value) == (None, False, "{'north': 60, 'süd': 15}")
    made = ["charts/north.png", "charts/süd.png", "totals.xlsx"]
    assert len(set(cell.images)) == 2 and [c.path for c in cell.changes] == [
        f"report/{m}" for m in made
    ]
    assert [(tmp_path / "results" / name).read_bytes()[:2] for name in made] == [
        b"\x89P",
        b"\x89P",
        b"PK",
    ]
