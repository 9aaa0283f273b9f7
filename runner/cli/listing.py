"""`list`: the presets, models and tasks to choose from."""

from collections.abc import Sequence

from runner.cli.parser import Parser
from runner.config.presets import BUILT_IN, Presets, description
from runner.config.suites import Suites, choose
from runner.errors import UsageError, suggest
from runner.models.builtin import CATALOGUE
from runner.models.tasks import TASKS
from runner.views.text import plain

_GROUPS = {
    "backends": "backend",
    "scenarios": "scenario",
    "hardware": "hardware",
    "launchers": "launcher",
    "sweeps": "sweep",
    "suites": "suite",
}
_TOPICS = (*_GROUPS, "models", "tasks")


def list_choices(arguments: Sequence[str]) -> int:
    parser = Parser("list", "Show what there is to choose from.")
    parser.add_argument("topic", nargs="?", help=", ".join(_TOPICS))
    parser.add_argument("settings", nargs="*", metavar="suite=NAME", help="with `models`; models=CHOICE narrows it")
    given = parser.parse_args(arguments)
    topic = given.topic
    settings = {}
    for word in given.settings:
        key, _, value = word.partition("=")
        settings[key] = value
    if settings:
        if topic != "models" or "suite" not in settings or settings.keys() - {"suite", "models"}:
            raise UsageError("Only `list models` takes settings: suite=NAME, and then models=CHOICE.")
        _list_suite(settings["suite"], settings.get("models"))
        return 0
    if topic and topic not in _TOPICS:
        raise UsageError(f"list {topic}: no such topic. {suggest(topic, _TOPICS)}")
    blocks = []
    for name in [topic] if topic else _TOPICS:
        entries = _entries(name)
        width = max(map(len, entries), default=0)
        lines = [f"  {key:{width}}  {text}".rstrip() for key, text in entries.items()]
        blocks.append("\n".join([f"{name}:", *lines]))
    print("\n\n".join(blocks))
    return 0


def _list_suite(suite: str, wanted: str | None) -> None:
    members = Suites(Presets()).members(suite)
    width = max(len(member.name) for member in members)
    for number in choose(members, wanted):
        print(plain(f"{number:3}  {members[number].name:{width}}  {members[number].description}").rstrip())


def _entries(topic: str) -> dict[str, str]:
    if topic == "models":
        return {f"builtin:{name}": architecture for name, (architecture, _) in CATALOGUE.items()}
    if topic == "tasks":
        return {name: ", ".join(TASKS[name].auto_classes[:1]) for name in sorted(TASKS)}
    files = Presets().files(_GROUPS[topic])
    return {
        name: description(file) + ("" if file.is_relative_to(BUILT_IN) else " (yours)") for name, file in files.items()
    }
