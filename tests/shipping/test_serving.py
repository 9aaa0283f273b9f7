"""serve.py over HTTP. A runtime that obeys cues stands in for the model, but for the tests at the end."""

import base64
import contextlib
import json
import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import openai
import psutil
import pytest

from runner.pipeline import exchange
from runner.pipeline.admission import Admission
from runner.pipeline.images import file_field, open_image
from runner.pipeline.records import InputError
from tests.support.cued_runtime import WORDS
from tests.support.running import wait_for, write
from tests.support.serving import cued_folder, metric, openai_client, printed, serving, start
from tests.support.sounds import save_whisper, whisper_noise
from tests.support.tiny import save_chat_model, sentences


@pytest.fixture
def later():
    with ThreadPoolExecutor(16) as threads:
        yield threads.submit
        Path("go").touch()


def ask(client, text):
    return client.post("/predict", json={"text": text})


def token_of(response):
    return response.json()["embedding"][0]


def hold_the_replica(client, later):
    """Until the file `go` exists."""
    held = later(ask, client, "wait")
    wait_for(lambda: "wait" in Path("seen").read_text())
    return held


def wait_for_a_queue_of(client, length):
    wait_for(lambda: metric(client, "serve_waiting_records") == length, 20)


def connect(client):
    return socket.create_connection((client.base_url.host, client.base_url.port))


def test_each_caller_gets_its_own_answer_from_the_measured_replicas(later):
    with serving(cued_folder(replicas=2, max_batch_size=4)) as client:
        replicas = psutil.Process(client.process.pid).children()
        assert len(replicas) == 2
        if len(os.sched_getaffinity(0)) > 1:
            assert not set(replicas[0].cpu_affinity()) & set(replicas[1].cpu_affinity())
        words = WORDS[7:]
        asked = [later(ask, client, word) for word in words]
        assert [token_of(response.result()) for response in asked] == [WORDS.index(word) for word in words]
        listed = client.post("/predict", json=[{"text": word} for word in words]).json()
        tokens, sizes, processes = zip(*(answer["embedding"] for answer in listed), strict=True)
        assert list(tokens) == [WORDS.index(word) for word in words]
        assert max(sizes) == 4
        assert set(processes) == {replica.pid for replica in replicas}
        assert metric(client, 'serve_requests_total{route="/predict",status="200"}') == len(words) + 1

        theirs = openai_client(client)
        assert [model.id for model in theirs.models.list()] == ["cued"]
        for options in ({}, {"encoding_format": "float"}):
            found = theirs.embeddings.create(model="any", input=["w1 w2", "w3 " * 20], **options)
            assert [item.embedding[0] for item in found.data] == [15, 72]
            assert found.usage.prompt_tokens == 10
            assert found.data[1].truncated
        for options, named in [({"input": [[1, 2]]}, "input"), ({"input": "w1", "dimensions": 2}, "dimensions")]:
            with pytest.raises(openai.BadRequestError, match=named):
                theirs.embeddings.create(model="any", **options)
        with pytest.raises(openai.NotFoundError, match="/v1/embeddings"):
            theirs.completions.create(model="any", prompt="w1")


def test_only_texts_of_like_length_share_a_batch(later):
    with serving(cued_folder(max_batch_size=8)) as client:
        hold_the_replica(client, later)
        texts = ["w1", "w2 " * 40, "w3 w3", "w4 " * 42, "w5"]
        asked = later(client.post, "/predict", json=[{"text": text} for text in texts])
        wait_for_a_queue_of(client, len(texts))
        Path("go").touch()
        sums, sizes, _ = zip(*(answer["embedding"] for answer in asked.result().json()), strict=True)
        assert list(sums) == [sum(map(WORDS.index, text.split()[:8])) for text in texts]
        assert sizes == (3, 2, 3, 2, 3)


def test_a_bad_request_is_refused_with_its_cause_and_spares_its_batch_mates(later):
    with serving(cued_folder(max_batch_size=8)) as client:
        bodies = {
            b'{"text": "w1': "not JSON",
            b'{"text": "\xff"}': "not JSON",
            b'{"text": "\\ud83d"}': "not JSON",
            b"[" * 100_000: "not JSON",
            b'{"text": 100000000000000000000000}': "64 bits",
            b'{"text": null}': "text is null",
            b'"w1"': "not a JSON object",
            b'{"text": "w1", "id": 7}': "no use for id",
        }
        for body, cause in bodies.items():
            response = client.post("/predict", content=body)
            assert response.status_code == 400
            assert cause in response.json()["error"]["message"]
        assert client.post("/predict?temperature=1", json={"text": "w1"}).status_code == 400
        assert client.post("/predict", json=[{}] * (exchange.MAX_RECORDS + 1)).status_code == 413
        assert client.post("/predict", content=iter([b" " * 2**20] * 33)).status_code == 413
        with connect(client) as connection:
            connection.sendall(b"POST /predict HTTP/1.1\r\nHost: a\r\nX: " + b"x" * 2**17)
            with contextlib.suppress(ConnectionResetError):
                assert b" 400 " in connection.recv(100)

        held = hold_the_replica(client, later)
        asked = [later(ask, client, text) for text in ("w1", "fail w77", "die w77", "w2")]
        listed = later(client.post, "/predict", json=[{"text": "w3"}, {"text": None}])
        wait_for_a_queue_of(client, 6)
        Path("go").touch()
        assert [response.result().status_code for response in (held, *asked)] == [200, 200, 400, 500, 200]
        assert [token_of(asked[place].result()) for place in (0, 3)] == [7, 8]
        assert listed.result().json()[0]["embedding"][0] == 9
        assert listed.result().json()[1]["error"].startswith("Record 2: its text is null")
        assert metric(client, "serve_replica_deaths_total") == 2
    assert "exit code 7" in printed()
    assert "w77" not in printed()


def test_a_client_that_hangs_up_frees_its_place_and_sigterm_finishes_what_was_accepted(later):
    with serving(cued_folder()) as client:
        [replica] = psutil.Process(client.process.pid).children()
        held = hold_the_replica(client, later)
        with connect(client) as connection:
            connection.sendall(b'POST /predict HTTP/1.1\r\nHost: a\r\nContent-Length: 15\r\n\r\n{"text": "w99"}')
            wait_for_a_queue_of(client, 1)
        wait_for_a_queue_of(client, 0)
        waiting = later(ask, client, "w1")
        wait_for_a_queue_of(client, 1)
        # As a service manager does.
        for process in (client.process, replica):
            process.send_signal(signal.SIGTERM)
        wait_for(lambda: socket.socket().connect_ex((client.base_url.host, client.base_url.port)), 20)
        Path("go").touch()
        assert held.result().status_code == 200
        assert token_of(waiting.result()) == 7
        assert client.process.wait(20) == 0
        assert not replica.is_running()
    assert "w99" not in Path("seen").read_text()


def test_what_would_wait_too_long_is_refused_at_once(later):
    with serving(cued_folder(max_p95_ms=0.001)) as client:
        assert ask(client, "w1").status_code == 200
        held = hold_the_replica(client, later)
        refused = ask(client, "w2")
        assert refused.status_code == 503
        assert refused.headers["Retry-After"] == "1"
        Path("go").touch()
        assert held.result().status_code == 200


@pytest.mark.parametrize(("rate", "least_answered"), [(65, 1), (115, 0.7), (300, 0.3)])
def test_bursts_are_waited_out_and_under_overload_what_is_accepted_keeps_its_time(rate, least_answered):
    """A simulated replica takes 10 ms, so it meets a p95 of 50 ms up to 69 requests a second."""
    admission, ends, seconds = Admission(50), [0.0], []
    admission.note_call(0.01, 1)
    arrivals = np.cumsum(np.random.default_rng(0).exponential(1 / rate, 60 * rate))
    for now in arrivals:
        if admission.admits(now, 1, ahead=sum(end > now for end in ends[-50:]), slots=1):
            ends.append(max(now, ends[-1]) + 0.01)
            seconds.append(ends[-1] - now)
    assert len(seconds) >= least_answered * len(arrivals)
    assert np.quantile(seconds, 0.95) <= 0.05


@pytest.mark.parametrize("earlier_calls", [1, 7, 100])
def test_one_stalled_call_refuses_nobody_afterwards_but_a_lasting_slowdown_does(earlier_calls):
    def admitted(seconds_of_calls):
        admission, found = Admission(50), []
        for number, seconds in enumerate([0.01] * earlier_calls + seconds_of_calls):
            admission.note_call(seconds, 1)
            found.append(admission.admits(number / 40, 1, ahead=3, slots=1))
        return found[earlier_calls:]

    assert all(admitted([3.0] + [0.01] * 100))
    assert not any(admitted([0.04] * 100)[60:])


def test_a_model_that_cannot_load_any_more_ends_the_server_and_no_replica_outlives_it():
    with serving(folder := cued_folder()) as client:
        [replica] = psutil.Process(client.process.pid).children()
    wait_for(lambda: not replica.is_running() or replica.status() == psutil.STATUS_ZOMBIE, 20)
    with serving(folder) as client:
        Path("broken").touch()
        assert ask(client, "die").status_code == 503
        assert client.process.wait(20) == 1
    assert "no weights" in printed()


def test_beyond_loopback_it_needs_a_key_or_a_waiver():
    folder = cued_folder()
    assert start(folder, "--host=0.0.0.0").wait() == 1
    assert "SERVE_API_KEY" in printed()
    with serving(folder, env={"SERVE_API_KEY": "s3cret"}) as client:
        assert client.base_url.host == "127.0.0.1"
        assert client.get("/health").status_code == 200
        assert client.get("/metrics").status_code == 401
        for sent, status in [("", 401), ("Bearer s3cre", 401), ("Bearer s3crét", 401), ("Bearer s3cret", 200)]:
            response = client.post("/predict", json={"text": "w1"}, headers={"Authorization": sent.encode()})
            assert response.status_code == status
    assert "s3cret" not in printed()


def test_a_request_names_no_file_and_an_upload_is_read_as_that_file():
    from PIL import Image

    Image.new("RGB", (3, 2), "red").save("red.png")
    content = base64.b64encode(Path("red.png").read_bytes()).decode()

    def read(given):
        return open_image(file_field(exchange._without_paths({"image": given}), "image"))

    for given in (content, f"data:image/png;base64,{content}"):
        assert read(given).tobytes() == open_image(Path("red.png")).tobytes()
    write("abcd", Path("red.png").read_bytes())
    for given in ("red.png", "abcd", str(Path("red.png").resolve()), Path("red.png").resolve().as_uri(), ["red.png"]):
        with pytest.raises(InputError, match=r"holds no file|its file cannot be read"):
            read(given)


def test_text_is_streamed_and_stopped_as_openais_client_expects(later):
    chat = {"model": "any", "messages": [{"role": "user", "content": [{"type": "text", "text": "w1 w2 w3 w4"}]}]}
    with serving(cued_folder(generates=True)) as client:
        theirs = openai_client(client)
        whole = theirs.chat.completions.create(**chat, n=1, presence_penalty=0, max_completion_tokens=3)
        assert whole.choices[0].message.content == "w1 w2 w3"
        assert whole.choices[0].finish_reason == "length"
        assert whole.usage.total_tokens == 7
        with theirs.chat.completions.stream(**chat, stop="2 w3", stream_options={"include_usage": True}) as stream:
            joined = stream.get_final_completion()
        assert joined.choices[0].message.content == "w1 w"
        assert joined.choices[0].message.role == "assistant"
        assert joined.usage.prompt_tokens == 4
        several = theirs.completions.create(model="any", prompt=["w1", "w2"])
        assert [choice.text for choice in several.choices] == ["w1", "w2"]
        for refused in ({"n": 2}, {"temperature": -1}, {"max_tokens": 0}, {"tools": [{"type": "function"}]}):
            with pytest.raises(openai.BadRequestError):
                theirs.chat.completions.create(**chat, **refused)
        with pytest.raises(openai.BadRequestError, match="no tokens"):
            theirs.completions.create(model="any", prompt="", stream=True)
        with pytest.raises(openai.APIError, match="cannot take fail"):
            list(theirs.completions.create(model="any", prompt="w1 fail", stream=True))
        events = client.post("/predict?stream=true&max_new_tokens=2", json={"text": "w1 w2 w3"}).text.split("data: ")
        assert [json.loads(event)["text"] for event in events[1:]] == ["w1", " w2", ""]

        # It has two slots, and a client that hangs up frees its own.
        streams = [theirs.completions.create(model="any", prompt="endless", stream=True) for _ in range(2)]
        waiting = later(ask, client, "w5")
        wait_for_a_queue_of(client, 1)
        streams[0].close()
        assert waiting.result().json() == {"text": "w5", "finish_reason": "stop"}
        streams[1].close()
    assert "fail" not in printed().replace("failed", "")


@pytest.mark.slow
def test_llama_server_answers_chats_as_predict_py_does(ship, later):
    chats = [[{"role": "user", "content": text}] for text in sentences(3)]
    records = [{"messages": chat} for chat in chats]
    predictor = ship(f"./{save_chat_model(Path('chat'))}", "llamacpp", records=records, generates=True)
    expected = [answer["text"] for answer in predictor(records)]
    with serving("ship") as client:
        create = openai_client(client).chat.completions.create
        streams = [later(create, model="chat", messages=chat, stream=True) for chat in chats]
        texts = ["".join(chunk.choices[0].delta.content for chunk in stream.result()) for stream in streams]
        started = psutil.Process(client.process.pid).children(recursive=True)
        assert "llama-server" in [process.name() for process in started]
    assert texts == expected
    wait_for(lambda: not any(one.is_running() and one.status() != psutil.STATUS_ZOMBIE for one in started), 20)


@pytest.mark.slow
def test_a_recording_is_transcribed_as_predict_py_does(ship):
    record, _ = whisper_noise("clip.wav", 0.6)
    [expected] = ship(save_whisper("./m", seed=2), "openvino", records=[record], generates=True)([record])
    sound = Path("clip.wav").read_bytes()
    with serving("ship") as client:
        create = openai_client(client).audio.transcriptions.create
        assert create(model="m", file=sound).text == expected["text"]
        assert create(model="m", file=sound, response_format="text") == expected["text"]
        assert client.post("/predict", json={"audio": base64.b64encode(sound).decode()}).json() == expected
        for options, cause in [({"file": b"no sound"}, "cannot be read"), ({"file": sound, "prompt": "a"}, "prompt")]:
            with pytest.raises(openai.BadRequestError, match=cause):
                create(model="m", **options)
        assert "holds no file" in client.post("/predict", json=record).text
        assert client.post("/v1/audio/transcriptions", json=record).status_code == 400
