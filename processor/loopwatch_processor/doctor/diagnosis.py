"""Asks the program's Python about its frameworks and its endpoints."""

import subprocess
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Final, Literal

import msgspec
from msgspec import Struct

from loopwatch_processor.doctor.report import Advice

_SECONDS: Final = 300
# The child imports frameworks that the user may never run, and some phone home as they are imported.
_OFFLINE: Final = {
    "ANONYMIZED_TELEMETRY": "false",
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "HF_HUB_OFFLINE": "1",
    "LITELLM_LOCAL_MODEL_COST_MAP": "true",
    "MEM0_TELEMETRY": "false",
}


class Package(Struct):
    name: str
    version: str
    supported: bool
    wanted: str  # a requirement


class Framework(Struct):
    adapter: str
    packages: list[Package]
    state: Literal["patched", "not patched", "cannot be imported", "switched off", "not imported"]
    detail: str


class DestinationStatus(Struct):
    description: str
    state: Literal["answers", "silent", "refuses", "invalid", "nowhere", "unchecked"]
    is_default: bool = False
    detail: str = ""


class Diagnosis(Struct):
    python: str
    destination: DestinationStatus
    frameworks: list[Framework]
    control: DestinationStatus | None = None  # where it is set apart


def ask(python: str, environ: Mapping[str, str], imported: Iterable[str] | None) -> Diagnosis | Advice:
    with tempfile.TemporaryDirectory(prefix="loopwatch-doctor-") as folder:
        answer = Path(folder, "diagnosis.json")
        command = [python, "-m", "loopwatch._doctor.diagnosis", str(answer)]
        command += [] if imported is None else ["--imported", *imported]
        environment = {**environ, **_OFFLINE, "MEM0_DIR": folder}
        try:
            child = subprocess.run(
                command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, timeout=_SECONDS
            )
        except subprocess.TimeoutExpired:
            return Advice(f"importing the frameworks took over {_SECONDS} s", "import each by hand to see which hangs")
        if answer.exists():
            return msgspec.json.decode(answer.read_bytes(), type=Diagnosis)
    last_words = child.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    what = f"loopwatch does not run in {python}: {last_words or f'exit status {child.returncode}'}"
    return Advice(what, "install it there", f"{python} -m pip install --upgrade loopwatch")
