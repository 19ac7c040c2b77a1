"""The proxy and the server, on loopback."""

import asyncio
import json
import os
import socket
import ssl
import subprocess
import threading
import time
from pathlib import Path

import trustme
from harness import HUTCH, SCALE, TRUE, Times, interleave, median, percentile, report, scaled

import hutch

# The sandbox keeps 127.0.0.1 for itself.
HOST = "127.0.0.2"


def _serve(listener: socket.socket, size: int, tls: ssl.SSLContext | None) -> None:
    block = bytes(1 << 20)
    while True:
        with tls.wrap_socket(listener.accept()[0], True) if tls else listener.accept()[0] as client:
            while request := client.recv(4096):
                blocks = size >> 20 if b"/big" in request else 0
                client.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % (blocks << 20))
                for _ in range(blocks):
                    client.sendall(block)


def proxy(work: Path) -> None:
    """curl through the proxy, to curl straight to the same server."""
    for name in [name for name in os.environ if name.lower().endswith(("_proxy", "_ca_bundle"))]:
        del os.environ[name]
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(HOST).configure_cert(tls)
    authority.cert_pem.write_to_path(work / "ca.pem")
    os.environ["CURL_CA_BUNDLE"] = str(work / "ca.pem")
    for name, context, extra in (
        ("tunnelled", tls, {}),
        ("inspected", tls, {"methods": ["GET"]}),
        ("plain", None, {}),
    ):
        listener = socket.create_server((HOST, 0))
        port, size = listener.getsockname()[1], int((1 << 30) * SCALE)
        threading.Thread(target=_serve, args=(listener, size, context), daemon=True).start()
        url = f"{'https' if context else 'http'}://{HOST}:{port}"
        with hutch.Session(
            policy=hutch.Policy(network=[{"host": HOST, "ports": [port], "private": True, **extra}])
        ) as box:
            medians = []
            for path in "big?[1-3]", f"small?[1-{scaled(1000)}]":
                line = f"curl -sSf -w '%{{stderr}}%{{time_total}} ' '{url}/{path}' >/dev/null"
                direct = subprocess.run(
                    line, shell=True, check=True, capture_output=True, text=True
                ).stderr
                medians += [
                    median(list(map(float, times.split())))
                    for times in (direct, box.run(line).stderr)
                ]
        report(
            f"{name}: a download",
            f"{size / medians[1] / 2**20:9.0f} MiB/s  {medians[0] / medians[1]:.2f}x",
        )
        report(f"{name}: added to a request", f"{(medians[3] - medians[2]) * 1e3:9.3f} ms")


async def _client(address: str, session: str, deadline: float, times: Times) -> int:
    """Runs commands on one connection, and counts the errors."""
    body = json.dumps({"argv": TRUE})
    request = f"POST /v1/sessions/{session}/run_command HTTP/1.1\r\nHost: a\r\nContent-Length: {len(body)}\r\n\r\n{body}"
    reader, writer = await asyncio.open_unix_connection(address)
    errors = 0
    while (started := time.monotonic()) < deadline:
        writer.write(request.encode())
        errors += b'"exit_code":0' not in await reader.readuntil(b"]}")
        times.append(time.monotonic() - started)
    writer.close()
    return errors


def server(work: Path) -> None:
    """A command over a kept-alive connection, and 256 clients for a minute."""
    address = str(work / "socket")
    with subprocess.Popen(
        [HUTCH, "serve", "--listen", address], stderr=subprocess.DEVNULL
    ) as process:
        while not os.path.exists(address):
            time.sleep(0.05)
        client = hutch.connect(address, token="")
        remote, local = client.session("remote"), hutch.Session("local")
        near, far = interleave(2000, lambda: local.run(TRUE), lambda: remote.run(TRUE))
        report(
            "added to the library's time, from Python",
            f"{(median(far) - median(near)) * 1e3:9.3f} ms",
        )

        names = [str(client.session(f"load-{number}").id) for number in range(32)]
        times: Times = []

        async def load() -> int:
            deadline = time.monotonic() + 60 * SCALE
            return sum(
                await asyncio.gather(
                    *(_client(address, name, deadline, times) for name in names * 8)
                )
            )

        errors = asyncio.run(load())
        report(
            "256 clients",
            f"{len(times)} commands, {errors} errors, p99 {percentile(times, 99) * 1e3:.0f} ms",
        )
        local.close()
        process.terminate()
