"""The document agent as a visitor meets it, in Chromium."""

import subprocess

import pytest
from browsing import PHONE, browser, fits_the_width
from harness import ROOT, asleep, eventually, running, unique_sleep
from playwright.sync_api import expect
from providers import Anthropic, Provider, Refused, says


def file(name, content=b"x"):
    return {"name": name, "mimeType": "text/plain", "buffer": content}


def ask(page, message="Make a report."):
    expect(page.locator("#working")).to_be_hidden()
    page.fill("#message", message)
    page.click("text=Send")


def text_of_report(page):
    with page.expect_download() as download:
        page.click("#results li:has-text('report.pdf') >> text=download")
    return subprocess.check_output(["pdftotext", download.value.path(), "-"], text=True)


def test_dev_agent_makes_a_report_with_no_model(service, tmp_path):
    subprocess.run(
        ["/usr/bin/python3", ROOT / "examples/demo/make_inputs.py"], cwd=tmp_path, check=True
    )
    service.start(command=[ROOT / "dev", "agent"])
    with browser(tmp_path / "profile") as page:
        page.goto(service.url)
        expect(page.locator("#model")).to_contain_text("recorded script")
        page.set_input_files("#picker", file("empty.csv", b""))
        expect(page.locator("#uploads li")).to_have_count(1)
        ask(page)
        expect(page.locator(".answer").last).to_contain_text("could not make a report")
        expect(page.locator(".call.failed pre").last).to_contain_text(
            "empty.csv is left out: it is empty"
        )
        expect(page.locator("#log")).not_to_contain_text("Traceback")

        page.set_input_files(
            "#picker", file("costs.CSV", "\ufeffOrt;Kosten\r\nKöln;1234,5\r\nKöln;1\r\n".encode())
        )
        expect(page.locator("#uploads li")).to_have_count(2)
        page.set_input_files("#picker", [tmp_path / "sales.xlsx", tmp_path / "brief.docx"])
        expect(page.locator("#uploads li")).to_have_count(4)
        ask(page, "Turn these into a PDF report.")
        expect(page.locator(".answer").last).to_contain_text("The report is report.pdf")
        expect(page.locator(".blocked").first).to_contain_text("collector.invalid")
        expect(page.locator("#preview")).to_have_js_property("naturalWidth", 780)
        page.screenshot(path=ROOT / "build/document-agent.png")
        report = text_of_report(page)
        assert all(
            part in report
            for part in ("North: revenue 10,800", "Köln: Kosten 1,235.5", "The figures are samples")
        )

        page.set_input_files("#picker", file(hostile := "<img src=x>.txt"))
        expect(page.locator("#uploads")).to_contain_text(hostile)
        page.goto(f"{service.url}/audit")
        expect(page.locator("li.alarm").first).to_contain_text("to reach the network")
        expect(page.locator("body > ol")).to_contain_text(hostile)


@pytest.fixture
def provider(service):
    with Provider(Anthropic) as started:
        service.start(started.variables)
        yield started


def test_the_visitor_keeps_their_work(service, provider, tmp_path):
    wait = "until [ -e uploads/go ]; do sleep 0.05; done; mkdir output; echo >output/report.pdf"
    provider.script = [says(command=wait), says("Finished."), says("Still here.")]
    with browser(tmp_path / "profile") as page:
        page.goto(service.url)
        ask(page, "The first message")
        expect(page.locator("#doing")).to_contain_text("Running: until")
        page.reload()
        expect(page.locator("#doing")).to_contain_text("Running: until")
        page.set_input_files("#picker", file("go"))
        expect(page.locator("#results")).to_contain_text("output/report.pdf")
        expect(page.locator(".answer")).to_have_text("Finished.")
        assert (
            page.request.get(service.url + page.get_attribute("#results a", "href")).text() == "\n"
        )

        # "localhost" is another site than "127.0.0.1".
        page.goto(f"http://localhost:{service.port}/static/page.css")
        page.evaluate("url => { location = url }", service.url)
        expect(page.locator("#uploads")).to_contain_text("go")

    service.stop()
    service.start(provider.variables)
    with browser(tmp_path / "profile") as page:
        page.goto(service.url)
        expect(page.locator(".user")).to_have_text("The first message")
        expect(page.locator("#uploads")).to_contain_text("go")
        ask(page)
        expect(page.locator(".answer").last).to_have_text("Still here.")
        assert "The first message" in provider.requests[-1]


def test_uploading_replacing_and_deleting(service, tmp_path):
    paths = [tmp_path / name for name in ("first", "huge", "last")]
    for path in paths:
        path.write_text("old")
    subprocess.run(["truncate", "-s", "101M", paths[1]], check=True)
    service.start()
    with browser(tmp_path / "profile") as page:
        page.goto(service.url)
        expect(page.locator("#model")).to_contain_text("recorded")
        page.set_input_files("#picker", paths)
        expect(page.locator("#uploads li a:first-child")).to_have_text(["first", "last"])
        expect(page.locator(".error")).to_have_text(
            "huge was not uploaded. It is larger than 100 MiB."
        )
        assert page.input_value("#picker") == ""

        def answering(agrees, action):
            with page.expect_event(
                "dialog", lambda dialog: [dialog.accept() if agrees else dialog.dismiss()]
            ):
                action()

        def content():
            return page.request.get(f"{service.url}/files/uploads/first").text()

        answering(False, lambda: page.set_input_files("#picker", file("first", b"new")))
        expect(page.locator("#uploading")).to_be_hidden()
        answering(False, lambda: page.click("[aria-label='Delete first']"))
        assert content() == "old"
        answering(True, lambda: page.set_input_files("#picker", file("first", b"new")))
        expect(page.locator("#uploading")).to_be_hidden()
        assert content() == "new"
        answering(True, lambda: page.click("[aria-label='Delete first']"))
        expect(page.locator("#uploads li a:first-child")).to_have_text(["last"])


def test_stopping_failures_pictures_and_markdown_on_a_phone(service, provider, tmp_path):
    sleep = unique_sleep()
    draw = "python3 -c \"from PIL import Image; Image.new('L', ({}, 9)).save('{}.png')\""
    markdown = (
        "**Bold** <img src=x onerror=alert(1)> ![i](/state) [l](javascript:alert(1))\n\n"
        + "- "
        + "x" * 300
        + "\n- item" * 60
    )
    provider.script = [
        "hang",
        says(command=sleep),
        Refused("The key is wrong.", status=401),
        "overflow",
    ]
    provider.script += [says(command=draw.format(*picture)) for picture in ((10, "z"), (20, "a"))]
    provider.script += [says(command="exit 3"), says(read="/etc/passwd"), says(markdown)]
    with browser(tmp_path / "profile") as page:
        page.set_viewport_size(PHONE)
        page.goto(service.url)
        ask(page)
        expect(page.locator("#doing")).to_contain_text("Waiting for the model")
        eventually(lambda: provider.requests)
        page.click("#stop")
        ask(page)
        eventually(lambda: asleep(sleep))
        page.click("#stop")
        expect(page.locator(".notice")).to_have_text(["Stopped."] * 2)
        assert not running(sleep)
        ask(page)
        expect(page.locator(".error")).to_have_text("The model failed: The key is wrong.")

        ask(page)
        expect(page.locator(".answer strong")).to_have_text("Bold")
        expect(page.locator(".notice").last).to_contain_text("starts anew")
        expect(page.locator(".answer img, .answer a")).to_have_count(0)
        statuses = ["Failed.", "Failed, with exit status 3.", "Failed."]
        expect(page.locator(".status")).to_have_text(statuses)
        expect(page.locator("#preview")).to_have_js_property("naturalWidth", 20)
        expect(page.locator("#message")).to_be_in_viewport(ratio=1)
        assert fits_the_width(page)
        page.screenshot(path=ROOT / "build/document-agent-phone.png")
        page.goto(f"{service.url}/audit")
        expect(page.locator("li.alarm")).to_contain_text(
            "application's own checks refused (/etc/passwd) was stopped"
        )
