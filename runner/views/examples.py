"""The line that says what was read from the user's examples, before the first job."""

from runner.models.data.survey import Survey
from runner.views import text

_MOST_NAMES = 8


def what_was_read(name: str, found: Survey) -> str:
    line = f"Read {text.counted(found.count, 'example')} from {name}"
    inputs = (filter(None, (roles.file, roles.text, roles.pair, roles.messages)) for roles in found.roles)
    if columns := " or ".join(dict.fromkeys(map(" + ".join, inputs))):
        line += f": {columns}"
    labels = " + ".join(
        dict.fromkeys(label for roles in found.roles for label in (*roles.labels, roles.answers) if label)
    )
    if found.labelled:
        line += f", {'all' if found.labelled == found.count else f'{found.labelled:,}'} labelled by "
        line += labels or "their sub-folder"
    if found.transcribed:
        line += f", {text.counted(found.transcribed, 'transcript')}"
    if found.lengths:
        least, median, most = map(text.number, found.lengths)
        line += f"; {least} to {most} {found.unit} (median {median})"
    names = found.unused_columns
    listed = ", ".join(names[:_MOST_NAMES]) + (f" and {len(names) - _MOST_NAMES} more" if names[_MOST_NAMES:] else "")
    left_out = list(found.left_out)
    if found.blank:
        left_out.insert(0, text.counted(found.blank, "blank example"))
    if names:
        left_out.insert(0, f"the {'columns' if len(names) > 1 else 'column'} {listed}")
    return text.plain(f"{line}. Left out: {'; '.join(left_out) or 'nothing'}.")
