"""Whom a verdict's advice is for. The web app's visitors have fields and buttons in place of flags."""

from runner.results.limits import Limits, flag


class Audience:
    """Somebody at the command line."""

    # Where examples are given, after words such as "give more examples".
    where_examples_go = "with inputs=FILE"
    resume_the_sweep = "Resume the sweep"
    run_again = "run the same command with the same output_dir"

    def name(self, setting: str) -> str:
        """Of a field of `Limits`, or of the budget."""
        return flag(setting)

    def add(self, setting: str) -> str:
        return f"add {self.name(setting)}"

    def limits(self, limits: Limits) -> str:
        return limits.as_flags()


COMMAND_LINE = Audience()
