"""The command line as the app starts it. Its standard error holds nothing but why it could not come to its end."""

import contextlib
import os
import sys
import traceback

from runner.cli.main import main
from runner.errors import short_message


def run_for_the_app(arguments: list[str]) -> int:
    faults = os.dup(sys.stderr.fileno())
    os.dup2(sys.stdout.fileno(), sys.stderr.fileno())

    def tell(reason: object) -> None:
        print(f"Error: {reason}", file=sys.stderr)
        with contextlib.suppress(BrokenPipeError):  # The app was killed.
            # No more than a pipe holds, since the app reads it only at the end.
            os.write(faults, str(reason).encode(errors="replace")[:4096])

    try:
        return main(arguments, tell)
    except Exception as error:
        traceback.print_exc()
        tell(f"Its process crashed: {short_message(error)}")
        return 1


if __name__ == "__main__":
    sys.exit(run_for_the_app(sys.argv[1:]))
