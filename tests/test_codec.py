import json
from dataclasses import dataclass
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from runner.backends.openvino import OpenVINOOptions
from runner.codec import decode, encode
from runner.job.worker.checking import CheckBackend
from runner.machine.cores import Placement
from runner.machine.processes.requests import Envelope
from runner.schema.groups import InputShapes
from runner.status import Stage, Status


@dataclass(frozen=True)
class Message:
    status: Status
    path: Path | None
    shapes: list[InputShapes]
    pairs: list[tuple[int, float]]
    free: dict[str, str]


def sent(message):
    return decode(type(message), json.loads(encode(message)))


@given(
    st.builds(
        Message,
        path=st.none() | st.text().map(Path),
        shapes=st.lists(st.builds(InputShapes, height=st.none() | st.integers())),
        pairs=st.lists(st.tuples(st.integers(), st.floats(allow_nan=False))),
    )
)
def test_a_message_arrives_as_it_was_sent_on_one_line(message):
    assert sent(message) == message
    assert sent(message).status is message.status
    assert "\n" not in encode(message)


def test_a_request_arrives_with_its_own_class_and_its_backends_options():
    request = CheckBackend(OpenVINOOptions(runtime="openvino", ov_config={"A": 1}), Placement([0], 1))
    assert sent(Envelope.of(request)).open() == request


def test_a_stage_that_we_do_not_know_is_kept():
    assert Stage("run") == Stage.RUN
    assert f"{Stage('packing')}" == "packing"
    assert "packing" not in list(Stage)
