"""What the tests of Harbor, mini-swe-agent and Inspect share."""

import io
import subprocess
import tarfile

# Each of these would otherwise contact its makers, for telemetry, price lists or data sets.
OFFLINE = {
    "HARBOR_TELEMETRY": "0",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "HF_HUB_OFFLINE": "1",
    "HF_DATASETS_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "DO_NOT_TRACK": "1",
}
APP = 1234


def _app_layer(root_tar, path):
    """Adds the user app, and a directory /app that is theirs."""
    lines = {"passwd": f"app:x:{APP}:{APP}::/app:/bin/sh\n", "group": f"app:x:{APP}:\n"}
    with tarfile.open(root_tar) as root, tarfile.open(path, "w") as layer:
        for name, line in lines.items():
            member = root.getmember(f"./etc/{name}")
            old = root.extractfile(member).read()
            content = old if b"\napp:" in old else old + line.encode()
            member.size = len(content)
            layer.addfile(member, io.BytesIO(content))
        member = tarfile.TarInfo("app")
        member.type, member.mode, member.uid, member.gid = tarfile.DIRTYPE, 0o755, APP, APP
        layer.addfile(member)
    return path


def image_with_user(directory, root_tar):
    """An OCI layout of `root_tar`, with USER app and WORKDIR /app."""
    layout = directory / "layout"
    image = ["--image", f"{layout}:latest"]
    settings = ["--config.user=app", "--config.workingdir=/app", "--config.env=FROM_IMAGE=image"]
    for step in (
        ["init", "--layout", layout],
        ["new", *image],
        ["raw", "add-layer", *image, root_tar],
        ["raw", "add-layer", *image, _app_layer(root_tar, directory / "app.tar")],
        ["config", *image, *settings],
    ):
        subprocess.run(["umoci", *step], check=True)
    return layout
