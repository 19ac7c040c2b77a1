"""Bytes, characters and modes arrive as they left, in every kind of session."""

import enum
import io

import pytest

import hutch

SCRIPT = b"#!/bin/sh\necho ran\n"


@pytest.fixture
def tool(tmp_path):
    path = tmp_path / "tool"
    path.write_bytes(SCRIPT)
    path.chmod(0o700)
    return path


def test_an_upload_keeps_its_execute_bit(box, tool):
    assert box.run(box.upload(tool)).stdout == "ran\n"
    with tool.open("rb") as file:
        assert box.run(box.upload(file, "opened")).stdout == "ran\n"
    assert box.run(box.upload(SCRIPT, "asked", executable=True)).stdout == "ran\n"


async def test_an_async_upload_keeps_its_execute_bit(box, tool):
    session = hutch.AsyncSession.wrap(box)
    assert (await session.run(await session.upload(tool))).stdout == "ran\n"


def test_other_uploads_are_not_executable(box, tool):
    paths = [
        box.upload(tool, "cleared", executable=False),
        box.upload(SCRIPT, "bytes"),
        box.upload(io.BytesIO(SCRIPT), "memory"),
    ]
    tool.chmod(0o600)
    paths.append(box.upload(tool))
    assert [box.run(path).exit_code for path in paths] == [126] * 4


@pytest.mark.parametrize(("stream", "fd"), [("stdout", 1), ("stderr", 2)])
def test_a_character_that_is_split_between_reads_arrives_whole(box, stream, fd):
    sent = "\ufeffé€😀".encode() + b"\xc3"
    job = box.start("; ".join(rf"printf '\{byte:o}' >&{fd}; read" for byte in sent))
    reads = []
    for _ in sent:
        reads.append(job.read(wait=60))
        job.write("\n")
    job.wait()
    reads.append(job.read())
    assert "".join(getattr(read, stream) for read in reads) == "\ufeffé€😀\ufffd"
    assert b"".join(getattr(read, f"{stream}_bytes") for read in reads) == sent


def test_the_last_read_gives_its_result_the_same_text(box):
    job = box.start(r"printf '\303'; read; printf '\251'")
    assert job.read(wait=60).stdout == ""
    job.write("\n")
    job.wait()
    last = job.read()
    assert last.stdout == last.result.stdout == "é"


def test_halves_of_two_characters_are_not_joined_across_dropped_output(open_session):
    box = open_session(policy=hutch.Policy(output="4K"))
    job = box.start(r"printf '\303'; read; head -c 99999 /dev/zero | tr '\0' '\251'")
    assert job.read(wait=60).stdout == ""
    job.write("\n")
    job.wait()
    assert set(job.read().stdout) == {"\ufffd"}


def test_a_signal_goes_by_its_name_where_the_client_numbers_it_differently(box):
    on_macos = enum.IntEnum("Signals", {"SIGUSR1": 30})
    job = box.start("echo ready; exec sleep 600")
    job.read(wait=60)
    job.kill(on_macos.SIGUSR1)
    assert job.wait().signal == 10
