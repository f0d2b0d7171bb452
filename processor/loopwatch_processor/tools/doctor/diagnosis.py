"""Asks the program's Python about its frameworks and its endpoints, and says what is wrong with them."""

import subprocess
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Final, Literal

import msgspec
from msgspec import Struct

from loopwatch_processor.tools.doctor.report import Advice

_SECONDS: Final = 300
# The child imports frameworks that the user may never run, and some phone home as they are imported.
_OFFLINE: Final = {
    "ANONYMIZED_TELEMETRY": "false",
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "HAYSTACK_TELEMETRY_ENABLED": "false",
    "HF_HUB_OFFLINE": "1",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "true",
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
        environment = {**environ, **_OFFLINE, "MEM0_DIR": folder, "_LOOPWATCH_PROGRAM": "none"}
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
    return Advice(what, "install it there", f"{python} -m pip install path/to/the/clone")


def destination_row(destination: DestinationStatus) -> tuple[str, ...]:
    states = {
        "silent": "does not answer",
        "refuses": "cannot be used",
        "invalid": "is not valid",
        "nowhere": "",
        "unchecked": "not checked",
    }
    return destination.description, states.get(destination.state, destination.state)


def destination_problems(destination: DestinationStatus, is_control: bool = False) -> list[Advice]:
    name = "control_endpoint" if is_control else "endpoint"
    variable = f"LOOPWATCH_{name.upper()}"
    example = f"{variable}=HOST:4317"
    if destination.state == "invalid":
        fix = "write host:port, or an http://, https://, grpc:// or grpcs:// URL"
        return [Advice(f"the {name} is not an address", fix, example)]
    if destination.state == "nowhere":
        return [Advice("spans go nowhere, unless the app sets a TracerProvider", "name the processor", example)]
    what, _, advice = destination.detail.partition("; ")
    if destination.state == "refuses":
        cannot = "breakers, policies and lessons cannot come from" if is_control else "spans cannot be sent to"
        return [Advice(f"{cannot} {destination.description}: {what}", advice)]
    if destination.state != "silent":
        return []
    if "TLS" in advice:
        fix = "if the processor uses TLS, write the endpoint with https://; else name its --grpc port"
        example = f"{variable}=https://{destination.description}"
        return [Advice(f"{destination.description} hangs up on a connection without TLS", fix, example)]
    fix = "start `loopwatch serve` there, or name the address of its --grpc port"
    fix += "; an app that sets its own TracerProvider sends through that instead" if destination.is_default else ""
    return [Advice(f"no processor answers at {destination.description} ({what})", fix, example)]


def framework_rows(diagnosis: Diagnosis) -> list[tuple[str, ...]]:
    return [
        (package.name, package.version, "supported" if package.supported else "unsupported", framework.state)
        for framework in diagnosis.frameworks
        for package in framework.packages
    ]


def framework_problems(diagnosis: Diagnosis) -> list[Advice]:
    frameworks = diagnosis.frameworks
    if frameworks and all(framework.state == "switched off" for framework in frameworks):
        fix = "unset OTEL_SDK_DISABLED, and take loopwatch out of OTEL_PYTHON_DISABLED_INSTRUMENTATIONS"
        return [Advice("loopwatch is switched off", fix)]
    in_use = (framework for framework in frameworks if framework.state not in ("switched off", "not imported"))
    return [problem for framework in in_use for problem in _problems_of(framework, diagnosis.python)]


def _problems_of(framework: Framework, python: str) -> list[Advice]:
    problems = [
        Advice(
            f"{package.name} {package.version} is not supported, so steps may be missing",
            "upgrade loopwatch, or install a supported version",
            f"{python} -m pip install '{package.wanted}'",
        )
        for package in framework.packages
        if not package.supported
    ]
    what = f"{framework.packages[0].name} {framework.state.replace('not patched', 'is not fully patched')}"
    if framework.state == "not patched":
        fix = "upgrade loopwatch; until then, name your own functions in LOOPWATCH_WATCH"
        problems.append(Advice(f"{what}: {framework.detail}", fix))
    elif framework.state == "cannot be imported":
        fix = "repair its installation, or upgrade loopwatch if the module has moved"
        problems.append(Advice(f"{what}: {framework.detail}", fix, f"{python} -m pip check"))
    return problems
