import sys

from runner.cli.main import as_a_program

if __name__ == "__main__":
    sys.exit(as_a_program())
