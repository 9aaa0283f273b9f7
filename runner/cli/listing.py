"""`list`: the presets, models and tasks to choose from."""

from collections.abc import Sequence

from runner.cli.parser import Parser
from runner.config.presets import BUILT_IN, Presets, description
from runner.errors import UsageError, suggest
from runner.models.builtin import CATALOGUE
from runner.models.tasks import TASKS

_GROUPS = {
    "backends": "backend",
    "scenarios": "scenario",
    "hardware": "hardware",
    "launchers": "launcher",
    "sweeps": "sweep",
}
_TOPICS = (*_GROUPS, "models", "tasks")


def list_choices(arguments: Sequence[str]) -> int:
    parser = Parser("list", "Show what there is to choose from.")
    parser.add_argument("topic", nargs="?", help=", ".join(_TOPICS))
    topic = parser.parse_args(arguments).topic
    if topic and topic not in _TOPICS:
        raise UsageError(f"list {topic}: no such topic. {suggest(topic, _TOPICS)}")
    blocks = []
    for name in [topic] if topic else _TOPICS:
        entries = _entries(name)
        width = max(map(len, entries), default=0)
        blocks.append("\n".join([f"{name}:", *(f"  {key:{width}}  {text}".rstrip() for key, text in entries.items())]))
    print("\n\n".join(blocks))
    return 0


def _entries(topic: str) -> dict[str, str]:
    if topic == "models":
        return {f"builtin:{name}": architecture for name, (architecture, _) in CATALOGUE.items()}
    if topic == "tasks":
        return {name: ", ".join(TASKS[name].auto_classes[:1]) for name in sorted(TASKS)}
    files = Presets().files(_GROUPS[topic])
    return {
        name: description(file) + ("" if file.is_relative_to(BUILT_IN) else " (yours)") for name, file in files.items()
    }
