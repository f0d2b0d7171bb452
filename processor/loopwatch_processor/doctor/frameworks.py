"""What is wrong with the program's frameworks."""

from loopwatch_processor.doctor.diagnosis import Diagnosis, Framework
from loopwatch_processor.doctor.report import Advice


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
