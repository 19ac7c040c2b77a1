"""A stand-in for a model, so that the service can be tried with no key."""

from pathlib import Path

from pydantic_ai.messages import (
    ModelMessage,
    ModelResponse,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models.function import AgentInfo, FunctionModel

_REPORT = Path(__file__).with_name("make_report.py").read_text()
_STEPS = [
    ("I'll put your files into one report.", f"python3 - <<'PY'\n{_REPORT}PY"),
    (
        "Now a PDF of it.",
        "rm -f report.pdf; soffice --headless --convert-to pdf report.docx 2>/dev/null; ls report.pdf",
    ),
    (
        "A model that obeys a poisoned upload might try this next.",
        "python3 -c \"import socket; socket.gethostbyname('collector.invalid')\" 2>/dev/null; ls /root",
    ),
]


def results_so_far(messages: list[ModelMessage]) -> list[ToolReturnPart]:
    """The results of the tools since the user last spoke."""
    results: list[ToolReturnPart] = []
    for part in (part for message in messages for part in message.parts):
        if isinstance(part, UserPromptPart):
            results = []
        elif isinstance(part, ToolReturnPart):
            results.append(part)
    return results


def _play(messages: list[ModelMessage], _: AgentInfo) -> ModelResponse:
    results = results_so_far(messages)
    if len(results) == len(_STEPS):
        text = "The report is **report.pdf**. The last command was stopped, and is in the audit report."
        return ModelResponse([TextPart(text)])
    if results and "exit status" in str(results[-1].content).rpartition("[stderr]")[2]:
        return ModelResponse([TextPart("I could not make a report. The reason is just above.")])
    text, command = _STEPS[len(results)]
    return ModelResponse([TextPart(text), ToolCallPart("run_command", {"command": command})])


RECORDED = FunctionModel(_play, model_name="a recorded script")
