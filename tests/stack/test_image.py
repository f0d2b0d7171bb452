"""The Dockerfile's own steps, run in a folder that stands in for the container."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

from loopwatch_processor.serve.child import clean_environment
from tests.deploy import image
from tests.deploy.image import ROOT
from tests.stack.servers import address
from tests.stack.test_collector import GUARDED
from tests.support.serving import eventually


def test_what_the_dockerfile_installs_starts_passes_its_health_check_and_stops(tmp_path, postgres):
    def inside(text):
        return re.sub(r"(?<![\w/])/(?=src|opt/|data)", f"{tmp_path}/", text)

    for name in re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE):
        (tmp_path / "src" / name).parent.mkdir(parents=True, exist_ok=True)
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, tmp_path / "src" / name)
    name, default = image.instructions("ARG")[0].split("=")
    path = f"{Path(sys.executable).parent}:/usr/bin:/bin"
    environment = clean_environment() | {"PATH": path, name: default}
    subprocess.run(inside(image.instructions("RUN")[0]), shell=True, env=environment, check=True)
    shutil.copy(tmp_path / "src/deploy/health.py", inside(image.HEALTH_SCRIPT))
    shutil.rmtree(tmp_path / "src")  # the image's last stage does not have it

    (tmp_path / "data").mkdir()
    for name, value in image.ENVIRONMENT.items():
        environment[name] = address() if value.startswith("0.0.0.0") else inside(value).replace("$PATH", "/bin")
    environment |= GUARDED | {"LOOPWATCH_DATABASE_URL": postgres.new_database()}
    command = [*image.listed("ENTRYPOINT"), *image.listed("CMD")]
    with subprocess.Popen(command, cwd=tmp_path / "data", env=environment) as processor:
        try:
            check = list(map(inside, image.HEALTH_CHECK))
            eventually(lambda: processor.poll() is not None or subprocess.call(check, env=environment) == 0)
            assert processor.poll() is None
        finally:
            processor.terminate()
    assert processor.returncode == 0
