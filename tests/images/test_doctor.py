"""What `hutch doctor` tells root about images. slow_callers.py has the other callers."""

import pytest

pytestmark = pytest.mark.root


@pytest.mark.parametrize(
    ("damage", "says"),
    [
        ("true", "a range of 65536 IDs. skopeo is there"),
        ("mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work none top", "overlayfs"),
    ],
)
def test_doctor_passes_for_root_whether_or_not_images_work(cli, tmp_path, damage, says):
    script = f'cd {tmp_path}; mkdir lower upper work top; {damage}; exec "$@"'
    wrapper = ["unshare", "--mount", "sh", "-ec", script, "sh"]
    report = cli.json("doctor", wrapper=wrapper, env={"HUTCH_HOME": f"{tmp_path}/top/home"})
    assert report["ok"], report
    assert says in next(check["detail"] for check in report["checks"] if check["name"] == "images")
