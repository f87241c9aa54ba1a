"""The server, on loopback, with a model that reads tones."""

import asyncio
import json
import os
import re
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager, suppress

import pytest
from websockets import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from asrkit import Recognizer
from asrkit.serving import server
from asrkit.serving.options import MAX_MESSAGE_BYTES, ServerOptions

EOF = '{"eof" : 1}'


@pytest.fixture
def start(streaming_model, caplog):
    """Start a server in a thread, and return a function that connects to it."""

    @contextmanager
    def running(options):
        loop, listening = asyncio.new_event_loop(), server.listen(Recognizer.load(streaming_model), options)
        address = loop.run_until_complete(listening.__aenter__()).sockets[0].getsockname()
        (thread := threading.Thread(target=loop.run_forever)).start()
        yield "ws://{}:{}".format(*address)
        asyncio.run_coroutine_threadsafe(listening.__aexit__(None, None, None), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()

    def start(**options):
        def client(**extras):
            return stack.enter_context(connect(client.uri, proxy=None, close_timeout=0.1, **extras))

        client.uri = stack.enter_context(running(ServerOptions(port=0, **options)))
        return client

    with ExitStack() as stack:
        yield start
    errors = {record.name for record in caplog.get_records("call") if record.levelname == "ERROR"}
    assert errors <= {"websockets.client"}


@pytest.fixture
def say(speak):
    """Send words and pauses in messages of an odd size, and return the replies."""

    def say(client, *script, rate=8000, size=1601):
        audio = (speak(*script, rate=rate)[0] * 32767).astype("<i2").tobytes()
        return [ask(client, audio[at : at + size]) for at in range(0, len(audio), size)]

    return say


def ask(client, message):
    client.send(message)
    return json.loads(client.recv(60))


def config(**settings):
    return json.dumps({"config": settings})


def finals(replies):
    return [reply for reply in replies if "partial" not in reply]


def close_code(client):
    with pytest.raises(ConnectionClosed) as closed:
        while True:
            client.recv(60)
    return closed.value.rcvd and closed.value.rcvd.code


def test_partial_and_final_results_with_times(start, say):
    client = start()()
    client.send('{"config" : {"sample_rate" : 48000.0, "unknown": 1 }}')
    replies = say(client, "ab", 0.2, "cab", 1.5, "cb", 0.1, rate=48000, size=9601)
    assert {"partial": "ab"} in replies
    replies.append(ask(client, '{"reset" : 1}'))
    replies += [*say(client, "bac", 0.1, rate=48000, size=9601), ask(client, EOF)]
    assert [each["text"] for each in finals(replies)] == ["ab cab", "cb", "bac"]
    words = [word for each in finals(replies) for word in each["result"]]
    assert [word["start"] for word in words] == pytest.approx([0, 0.47, 2.33, 2.7], abs=0.12)
    assert all(word.keys() == {"conf", "end", "start", "word"} for word in words)
    assert close_code(client) == 1000


def test_one_long_message_and_alternatives(start, speak):
    client = start()()
    client.send(config(max_alternatives=3, words=0))
    blurred = sum(speak(word, 1.5, "cb", 1.5, rate=8000)[0] for word in ("ab", "ac")) / 2
    ranked = ask(client, (blurred * 32767).astype("<i2").tobytes())["alternatives"]
    assert len({each["text"] for each in ranked}) == 3 and all(
        each["text"].endswith(" cb") for each in ranked
    )
    assert all(each.keys() == {"confidence", "text"} for each in ranked)


def test_grammars_change_between_utterances(start, say):
    client = start()()
    for settings, expected in [
        ({"phrase_list": ["ab cb", "cab"], "words": False}, {"text": "ab cb"}),
        ({"phrase_list": ["cb ab", "[unk]"]}, {"text": "[unk]", "rejected": True}),
        ({"phrase_list": ["cab"]}, {"text": "", "rejected": True}),
        ({"grammar": "public <a> = (ab {1} | cb {2})+;"}, {"text": "ab cb", "tags": ["1", "2"]}),
        ({"phrase_list": []}, {"text": "ab cb"}),
    ]:
        client.send(config(**settings))
        assert finals(say(client, "ab", 0.1, "cb", 1.3)) == [expected]


def test_loose_phrases_are_a_vocabulary(start, say):
    client = start(loose_phrases=True)()
    client.send(config(phrase_list=['"cb" ab', "[unk]"]))
    assert [each["text"] for each in finals(say(client, "ab", "ab", "cb", 1.3, "bac", 1.3))] == [
        "ab ab cb",
        "[unk]",
    ]


def test_a_bad_message_ends_only_its_own_connection(start, say, tmp_path):
    (path := tmp_path / "phrases").write_text("ab")
    connect = start()
    good = connect()
    say(good, "ab")
    for message, cause in [
        ("hello", "JSON"),
        ("[" * 100_000, "JSON"),
        (config(grammar="a {\ud800}"), "JSON"),
        ('["eof"]', "one of the keys"),
        ('{"config": 1}', "must be an object"),
        (config(model=str(tmp_path)), "cannot choose the model"),
        (config(grammar=str(path)), "grammar:1: .* character"),
        (config(phrase_list=str(path)), "list of strings"),
        (config(phrase_list=["ab", "xy"]), "phrase_list:2: 'xy'"),
        (config(sample_rate=float("nan")), "sample_rate must"),
        (config(sample_rate=[]), "sample_rate must"),
        (config(max_alternatives=10**400), "max_alternatives must"),
        (config(sample_rate=16000), "before any audio"),
    ]:
        client = connect()
        assert ask(client, bytes(2)) == {"partial": ""}
        assert re.search(cause, ask(client, message)["error"])
        assert close_code(client) == 1008
    with suppress(ConnectionClosed):
        (client := connect()).send(bytes(MAX_MESSAGE_BYTES + 1))
    assert close_code(client) in (1009, None)
    assert ask(good, EOF)["text"] == "ab"


def test_other_origins_are_refused(start):
    connect = start(origins=["https://App.example/"])
    assert connect.uri.startswith("ws://127.0.0.1:")
    for origin in None, "https://app.example", connect.uri.replace("ws", "http"):
        assert ask(connect(origin=origin), EOF) == {"text": ""}
    for origin in "https://app.example.org", "null", "http://127.0.0.1", "http://[":
        with pytest.raises(InvalidStatus, match="403"):
            connect(origin=origin)
    assert not server._allowed("http://rebound.example:2700", ["rebound.example:2700"], ())


def test_streams_are_limited_and_a_vanished_client_frees_its_place(start):
    connect = start(max_streams=1)
    first = connect()
    ask(first, bytes(2))
    assert close_code(connect()) == 1013
    first.socket.shutdown(socket.SHUT_RDWR)

    def served():
        with suppress(ConnectionClosed):
            return ask(connect(), EOF) == {"text": ""}

    assert any(served() for _ in range(100))


def test_an_idle_client_is_dropped(start):
    client = start(idle_seconds=0.05)()
    assert "no message came" in json.loads(client.recv(60))["error"]
    assert close_code(client) == 1008


def test_a_client_that_reads_no_reply_is_dropped(start, speak):
    connect = start()
    client, audio = connect(max_queue=1, max_size=None), speak("ab", 0.1, rate=8000)[0] * 32767
    client.send(config(grammar=f"ab {{{'x' * 900_000}}}"))
    with pytest.raises(ConnectionClosed):
        for _ in range(100_000):
            client.send(audio.astype("<i2").tobytes())
            client.send('{"reset" : 1}')
    assert ask(connect(), EOF) == {"text": ""}


def test_the_command(streaming_model, offline_model, say, run, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", dict(os.environ))
    assert "model=streaming" in run("serve", offline_model, "--port", 0)[0]
    (tmp_path / "phrases").write_text("ab {found}")
    command = ["asrkit", "serve", streaming_model, "--port", "0", "--grammar", tmp_path / "phrases"]
    with subprocess.Popen([sys.executable, "-m", *command], stdout=subprocess.PIPE, text=True) as process:
        try:
            with connect(process.stdout.readline().split()[-1], proxy=None) as client:
                assert finals(say(client, "ab", 1.3))[0]["tags"] == ["found"]
        finally:
            process.terminate()
