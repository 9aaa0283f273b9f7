"""The last lines of `decide`: the answer, the trade and the next command. The page has all the rest."""

import math
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import IntEnum, auto
from pathlib import Path

from rich.cells import cell_len
from rich.console import Console

from runner.results.history import has_no_weights
from runner.results.limits import flag
from runner.results.verdicts.verdict import Finding, Verdict
from runner.views import text
from runner.views.answers import answer_of
from runner.views.console import INDENT, WIDTH, say, wrap
from runner.views.figures import figure_sentences
from runner.views.rivals import hardware_sentence, tie_sentence, trade_sentences, untried_sentence
from runner.views.sentence import limits_that_would_fit

MOST_LINES = 6
# With several models or workloads, each gets this many beneath its title.
_LINES_OF_EACH = 4


@dataclass(frozen=True)
class Shipment:
    """A folder that was written, and how its predict.py did."""

    # For a first try.
    command: str
    inputs: int
    same: int
    # The texts that the model's own library has generated too, and how many of those are the same.
    generated: int = 0
    generated_alike: int = 0


@dataclass(frozen=True)
class Ending:
    verdicts: Sequence[Verdict]
    page: Path
    # Gives the command that ran, with its output folder and with these values for some flags. None drops a flag.
    command_with: Callable[[dict[str, str | None]], str]
    was_asked_to_ship: bool = False
    shipment: Shipment | None = None
    # The folder of --ship, if it still holds the model of an earlier decision.
    stale_folder: Path | None = None
    interrupted: bool = False
    # The kinds of node whose races came to no verdict.
    without_answer: Sequence[str] = field(default_factory=list)


class _Place(IntEnum):
    """From top to bottom."""

    ANSWER = auto()
    FIGURES = auto()
    TIE = auto()
    HARDWARE = auto()
    TRADE = auto()
    CAVEAT = auto()
    FOLDER = auto()
    REPORT = auto()
    RUN_AGAIN = auto()
    TRY = auto()


@dataclass(frozen=True)
class _Paragraph:
    place: _Place
    words: str
    style: str = ""

    @property
    def is_to_be_copied(self) -> bool:
        """Then only the terminal may break it."""
        return self.place >= _Place.REPORT

    @property
    def height(self) -> int:
        lines = [self.words] if self.is_to_be_copied else wrap(self.words, WIDTH)
        return sum(math.ceil(cell_len(line) / WIDTH) for line in lines)


def show_ending(console: Console, ending: Ending) -> None:
    caveats = [caveat for verdict in ending.verdicts for caveat in _caveats(verdict)]
    needed = [*_on_the_run(ending), _report(ending.page, len(caveats))]
    run_again = _run_again(ending)
    if not ending.shipment:  # Or else trying the folder is the next command.
        needed += run_again[:1]
    trial = [_trial(ending.shipment)] if ending.shipment else []

    blocks: list[tuple[str, list[_Paragraph]]] = []
    if len(ending.verdicts) == 1 and not ending.without_answer:
        [verdict] = ending.verdicts
        blocks.append(("", _fit([_answer(verdict, 2), *needed], [*_wanted(verdict, run_again), *trial], MOST_LINES)))
    else:
        for verdict in ending.verdicts:
            blocks.append((answer_of(verdict).subject, _fit([_answer(verdict, 2)], _wanted(verdict), _LINES_OF_EACH)))
        blocks.append(("", _fit(needed, run_again, MOST_LINES)))

    unsaid = len(caveats) - sum(paragraph.words in caveats for _, block in blocks for paragraph in block)
    for title, block in blocks:
        console.print()
        if title:
            say(console, title, "dim")
        for paragraph in block:
            _show(console, _report(ending.page, unsaid) if paragraph.place == _Place.REPORT else paragraph)


def _show(console: Console, paragraph: _Paragraph) -> None:
    if paragraph.is_to_be_copied:
        console.print(paragraph.words, style=paragraph.style, soft_wrap=True)
    else:
        say(console, paragraph.words, paragraph.style)


def _fit(needed: Iterable[_Paragraph], wanted: Iterable[_Paragraph], room: int) -> list[_Paragraph]:
    """Each wanted paragraph is taken if there is room for it. It replaces a shorter form that has its place."""
    taken = {paragraph.place: paragraph for paragraph in needed}
    for paragraph in wanted:
        with_it = taken | {paragraph.place: paragraph}
        if paragraph.words and sum(each.height for each in with_it.values()) <= room:
            taken = with_it
    return [taken[place] for place in sorted(taken)]


def _wanted(verdict: Verdict, run_again: Sequence[_Paragraph] = ()) -> Iterator[_Paragraph]:
    """The most wanted first."""
    trade, brief_trade = (next(iter(trade_sentences(verdict, in_brief=brief)), "") for brief in (False, True))
    caveat, figures = next(iter(_caveats(verdict)), ""), figure_sentences(verdict, in_brief=True)
    yield _Paragraph(_Place.TRADE, brief_trade or untried_sentence(verdict))
    yield _Paragraph(_Place.CAVEAT, _cut(caveat, 1), "yellow")
    yield from run_again[:1]
    yield _answer(verdict, 3)
    yield _Paragraph(_Place.HARDWARE, hardware_sentence(verdict))
    yield _Paragraph(_Place.FIGURES, " ".join(figures[:1]))
    yield from run_again[1:]
    yield _Paragraph(_Place.TRADE, trade)
    yield _Paragraph(_Place.TIE, tie_sentence(verdict, most_named=1))
    yield _Paragraph(_Place.CAVEAT, _cut(caveat, 2), "yellow")
    yield _answer(verdict, 4)
    yield _Paragraph(_Place.FIGURES, " ".join(figures[:2]))
    yield _Paragraph(_Place.FIGURES, " ".join(figures[:3]))


def _answer(verdict: Verdict, lines: int) -> _Paragraph:
    answer = answer_of(verdict)
    return _Paragraph(_Place.ANSWER, _cut(answer.sentence, lines), "bold green" if answer.choice else "bold")


def _caveats(verdict: Verdict) -> list[str]:
    answer = answer_of(verdict)
    return list(map(text.plain, (*answer.caveats, *answer.warnings)))


def _cut(words: str, lines: int) -> str:
    """A runtime's error, or a name of the user's, may have any length."""
    if _Paragraph(_Place.ANSWER, words).height <= lines:
        return words
    kept = textwrap.shorten(words, lines * (WIDTH - len(INDENT)), placeholder=" …")
    while _Paragraph(_Place.ANSWER, kept).height > lines:
        kept = textwrap.shorten(kept, len(kept) - 1, placeholder=" …")
    whole_sentences = kept.rpartition(". ")[0]
    return f"{whole_sentences}." if 3 * len(whole_sentences) > len(kept) else kept


def _on_the_run(ending: Ending) -> Iterator[_Paragraph]:
    """What the page cannot know."""
    if ending.without_answer:
        kinds = text.plain(",".join(ending.without_answer))
        yield _Paragraph(_Place.ANSWER, f"Cannot tell: there is no answer for hardware={kinds} yet.", "bold")
    if ending.stale_folder:
        stale = text.plain(f"{ending.stale_folder} still holds the model of an earlier decision.")
        yield _Paragraph(_Place.FOLDER, stale, "yellow")
    if shipment := ending.shipment:
        if shipment.same < shipment.inputs or shipment.generated_alike < shipment.generated:
            yield _trial(shipment)
        yield _Paragraph(_Place.TRY, f"Done. Try it: {text.plain(shipment.command)}")


def _trial(shipment: Shipment) -> _Paragraph:
    words = f"predict.py gave {shipment.same:,} of {shipment.inputs:,} answers as measured"
    if shipment.generated:
        words += f", and {shipment.generated_alike} of {shipment.generated} texts as transformers writes them"
    return _Paragraph(_Place.FOLDER, f"{words}.")


def _report(page: Path, unsaid: int) -> _Paragraph:
    caveats = f", with {text.counted(unsaid, 'caveat')} to read" if unsaid else ""
    return _Paragraph(_Place.REPORT, f"Report{caveats}: {text.plain(page)}")


def _run_again(ending: Ending) -> list[_Paragraph]:
    """What to change in the command, and then the whole command. Empty where running it again would tell nothing."""
    verdicts = ending.verdicts
    flags: dict[str, str | None] = {}
    if ending.interrupted:
        purpose = "Interrupted. To resume"
    elif any(verdict.finding == Finding.OUT_OF_TIME for verdict in verdicts):
        purpose, flags = "To resume", {flag("budget"): None}
    elif ending.without_answer or any(one.out_of_time or one.finding == Finding.DISTURBED for one in verdicts):
        purpose = "To resume"
    elif len(verdicts) != 1:
        return []
    elif looser := limits_that_would_fit(verdicts[0]):
        purpose, flags = "To loosen the limit", {flag(limit): f"{value:.10g}" for limit, value in looser.items()}
    elif (choice := verdicts[0].choice) and not (ending.was_asked_to_ship or has_no_weights(choice)):
        purpose, flags = "To ship it", {"--ship": "ship"}
    else:
        return []
    changes = [f"{name} {value}" if value else f"and no {name}" for name, value in flags.items()]
    in_brief = " ".join([f"{purpose}, run it again with output_dir={ending.page.parent}", *changes])
    forms = (in_brief, f"{purpose}: {ending.command_with(flags)}")
    return [_Paragraph(_Place.RUN_AGAIN, text.plain(form)) for form in forms]
