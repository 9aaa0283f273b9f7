import re
import signal

import pytest

from tests.support.running import Command, write


@pytest.fixture
def serve(cache_dir):
    write("conf/local/site.yaml", f"cache_dir: {cache_dir}")
    # Or the test that runs beside this one would disturb its jobs.
    write("conf/hardware/cpu.yaml", "isolation: 'off'")
    commands = []

    def start(*arguments, **environment):
        commands.append(command := Command(["serve", "out", "--port", 0, *arguments], env=environment))
        line = command.process.stdout.readline()
        assert line, command.finish().err
        command.url = re.search(r"http://\S+", line)[0]
        return command

    yield start
    for command in commands:
        if command.process.poll() is None:
            command.process.send_signal(signal.SIGINT)
            command.finish()
        command.assert_nothing_left()
