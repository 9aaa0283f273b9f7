"""`cache`: see and clear the exports and reference outputs."""

from collections.abc import Sequence

from runner.cli.parser import Parser
from runner.config.expand import expand
from runner.config.presets import Presets
from runner.errors import UsageError
from runner.job.cache import Cache, cache_root
from runner.schema.units import MIB
from runner.views.text import plain


def cache(arguments: Sequence[str]) -> int:
    parser = Parser("cache", "See or clear the cached exports and reference outputs. Downloaded models are not here.")
    parser.add_argument("words", nargs="*", metavar="[list|clear] [cache_dir=DIR]")
    words = parser.parse_args(arguments).words
    settings = [word for word in words if word.startswith("cache_dir=")]
    action = [word for word in words if word not in settings]
    if action not in ([], ["list"], ["clear"]):
        raise UsageError(f"cache {' '.join(action)}: use `cache list` or `cache clear`, with cache_dir=DIR if needed.")
    # Composed, since the site file may set cache_dir.
    store = Cache(cache_root(expand(settings, Presets(), sweeping=False)[0].cache_dir))
    entries = store.entries()
    if action == ["clear"]:
        removed = [entry for entry in entries if store.remove(entry)]
        freed = sum(entry.size for entry in removed)
        print(f"Removed {len(removed)} entries, {freed / MIB:,.1f} MiB, from {store.root}.")
        if len(removed) < len(entries):
            print(f"Kept {len(entries) - len(removed)} that running jobs use.")
        return 0
    for entry in entries:
        kind = entry.folder.parent.name.removesuffix("s")
        print(f"{entry.size / MIB:9,.1f} MiB  {kind:9}  {plain(entry.label)}")
    print(f"{len(entries)} entries, {sum(entry.size for entry in entries) / MIB:,.1f} MiB, in {store.root}.")
    return 0
