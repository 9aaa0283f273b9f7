"""Options that do nothing in some jobs, such as num_beams in a greedy one."""

import dataclasses

from runner.codec import JsonObject
from runner.config.keys import backend_rules
from runner.errors import UsageError
from runner.schema.root import Config


class IdleOptions:
    """In a sweep such an option is for the other jobs. One that no job uses is a mistake."""

    def __init__(self) -> None:
        self._needs: dict[str, str] = {}
        self._used: set[str] = set()

    def clear(self, config: Config) -> None:
        """Resets the job's idle options, so that they neither name it nor stand in its row."""
        for group in ("backend", "scenario"):
            section = getattr(config, group)
            idle, defaults = section.idle_options(), type(section)()
            config.idle_options += [f"{group}.{name}" for name in idle]
            for name in (field.name for field in dataclasses.fields(section)):
                if name not in idle:
                    self._used.add(f"{group}.{name}")
                elif getattr(section, name) != getattr(defaults, name):
                    self._needs[f"{group}.{name}"] = idle[name]
                    setattr(section, name, getattr(defaults, name))

    def without_other_servers(self, values: JsonObject, runtime: str | None) -> JsonObject:
        """In `backend=pytorch,endpoint backend.url=URL`, the URL is for the endpoint alone."""
        kept = {}
        for key, value in values.items():
            option = ".".join(key.split(".")[:2])
            # The operator's options of a backend are those that say where its server is.
            owners = [name for name, rules in backend_rules(option).items() if rules.operator]
            if owners and runtime not in owners:
                self._needs[option] = f"backend={' or '.join(owners)}"
            else:
                kept[key] = value
        return kept

    def refuse_unused(self) -> None:
        for key, needed in self._needs.items():
            if key not in self._used:
                raise UsageError(f"{key} has no effect without {needed}. Add that, or drop it.")
