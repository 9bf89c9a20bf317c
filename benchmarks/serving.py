"""Load-test `serve` on a moved copy of a saved defense.

python -m benchmarks.serving FITTED DATA/ag_news/test.csv
"""

import argparse
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from itertools import batched, cycle, islice
from pathlib import Path
from typing import NamedTuple

import psutil

import textattack_defenses as td
from benchmarks.speed.timing import CLI_COMMAND
from textattack_defenses.serving.config import ServerLimits
from textattack_defenses.text.pairs import Text

_PARTS = ("throughput", "errors", "overload", "memory")
_LIMITS = ServerLimits()
_TIMEOUT_SECONDS = 3600
_MEMORY_SAMPLE_COUNT = 5
_MEMORY_TEXT_WORD_COUNT = 7
_ERROR_REPEAT_COUNT = 20


class _Response(NamedTuple):
    status: int
    content: bytes
    seconds: float


@dataclass(frozen=True)
class _Server:
    port: int
    process: psutil.Process

    def post_bodies(self, bodies: Sequence[str], client_count: int) -> list[_Response]:
        """Send each body once, from clients that each keep one connection and never retry."""
        responses: dict[int, _Response] = {}
        headers = {"Content-Type": "application/json"}

        def run_client(first_index: int) -> None:
            with closing(HTTPConnection("127.0.0.1", self.port, _TIMEOUT_SECONDS)) as connection:
                for index in range(first_index, len(bodies), client_count):
                    start_time = time.perf_counter()
                    connection.request("POST", "/predict", bodies[index].encode(), headers)
                    response = connection.getresponse()
                    content = response.read()
                    seconds = time.perf_counter() - start_time
                    responses[index] = _Response(response.status, content, seconds)

        with ThreadPoolExecutor(client_count) as pool:
            list(pool.map(run_client, range(client_count)))
        return [responses[index] for index in range(len(bodies))]

    def predict_labels(self, texts: Sequence[Text], client_count: int) -> list[int]:
        """Send one text per request, and exit if a request is not answered with status 200."""
        responses = self.post_bodies([_encode_texts([text]) for text in texts], client_count)
        if (statuses := Counter(response.status for response in responses)).keys() != {200}:
            sys.exit(f"Requests were lost. The statuses are {dict(statuses)}.")
        return [json.loads(response.content)["predictions"][0]["label"] for response in responses]

    def get_cpu_seconds(self) -> float:
        """Return the CPU time that the server has used."""
        times = self.process.cpu_times()
        return times.user + times.system


def _encode_texts(texts: Sequence[Text]) -> str:
    return json.dumps({"texts": texts})


@contextmanager
def _start_server(directory: Path, precision: str) -> Iterator[_Server]:
    command = [*CLI_COMMAND, "serve", str(directory), "--port", "0", "--precision", precision]
    environment = os.environ | {"TD_API_TOKEN": ""}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as process:
        try:
            for line in process.stderr or ():
                if match := re.match(r"Serving http://127\.0\.0\.1:(\d+)/", line):
                    yield _Server(int(match[1]), psutil.Process(process.pid))
                    break
                print(line, end="", file=sys.stderr)
        finally:
            process.terminate()
    if process.returncode:
        sys.exit(f"The server exited with status {process.returncode}.")


def _measure_throughput(
    server: _Server, defense: td.Defense, rounds: list[tuple[Text, ...]], client_count: int
) -> None:
    """Alternate between this process and the server. The first round only warms both up."""
    rows, different_count = [], 0
    for texts in rounds:
        start_time, start_cpu_seconds = time.perf_counter(), time.process_time()
        batches = batched(texts, _LIMITS.batch_size, strict=False)
        expected = [label for batch in batches for label in defense.predict(batch)]
        local = time.perf_counter() - start_time, time.process_time() - start_cpu_seconds
        start_time, start_cpu_seconds = time.perf_counter(), server.get_cpu_seconds()
        labels = server.predict_labels(texts, client_count)
        served = time.perf_counter() - start_time, server.get_cpu_seconds() - start_cpu_seconds
        different_count += sum(a != b for a, b in zip(labels, expected, strict=True))
        rates = len(texts) / local[0], len(texts) / served[0]
        rows.append((*rates, local[0] / served[0], local[1] / served[1]))
    local_rate, served_rate, ratio, cpu_ratio = map(statistics.median, zip(*rows[1:], strict=True))
    print(
        f"Throughput: {local_rate:.1f} texts/s in process, {served_rate:.1f} served. The ratio is "
        f"{ratio:.0%} by wall time and {cpu_ratio:.0%} by CPU time. Of {sum(map(len, rounds)):,} "
        f"requests, none was lost and {different_count} got another label."
    )


def _measure_errors(server: _Server) -> None:
    bodies = {
        "Truncated JSON": '{"texts": ["a',
        "A number as text": '{"texts": [1]}',
        "Too many texts": _encode_texts(["a"] * (_LIMITS.max_body_size // 6)),
        "Oversized body": _encode_texts(["a" * 5 * _LIMITS.max_body_size]),
    }
    for name, body in bodies.items():
        responses = server.post_bodies([body] * _ERROR_REPEAT_COUNT, 1)
        statuses = {response.status for response in responses}
        milliseconds = 1000 * statistics.median(response.seconds for response in responses)
        print(f"{name}, {len(body):,} bytes: status {statuses} in {milliseconds:.1f} ms")


def _measure_overload(server: _Server, texts: Sequence[Text], client_count: int) -> None:
    body = _encode_texts(list(islice(cycle(texts), _LIMITS.max_texts)))
    responses = server.post_bodies([body] * client_count, client_count)
    for status in sorted({response.status for response in responses}):
        seconds = [response.seconds for response in responses if response.status == status]
        milliseconds = 1000 * statistics.median(seconds)
        print(f"Overload: {len(seconds)} got status {status}, in {milliseconds:,.0f} ms")
    server.predict_labels(texts[:client_count], client_count)


def _measure_memory(server: _Server, texts: Sequence[Text], arguments: argparse.Namespace) -> None:
    """By default each text ends in a unique word, so an unbounded cache keeps growing."""
    request_count, client_count = arguments.requests, arguments.clients
    request_texts = (
        " ".join(str(text).split()[:_MEMORY_TEXT_WORD_COUNT])
        + ("" if arguments.repeat_texts else f" ref{index}")
        for index, text in enumerate(islice(cycle(texts), request_count))
    )
    sent_count = 0
    for batch in batched(request_texts, -(-request_count // _MEMORY_SAMPLE_COUNT), strict=False):
        sent_count += len(server.predict_labels(batch, client_count))
        megabytes = server.process.memory_info().rss / 1e6
        print(f"Memory after {sent_count:,} requests: {megabytes:,.1f} MB", flush=True)


def main() -> None:
    """Print the figures of each selected part."""
    parser = argparse.ArgumentParser(description="Load-test the serve command.")
    parser.add_argument("defense", type=Path, help="the output directory of `fit`")
    parser.add_argument("dataset", help="the source of the texts")
    parser.add_argument("--parts", nargs="+", choices=_PARTS, default=_PARTS)
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--texts", type=int, default=256, help="in a round of throughput")
    parser.add_argument("--rounds", type=int, default=3, help="of throughput, after a warm-up")
    parser.add_argument("--requests", type=int, default=50_000, help="for memory")
    parser.add_argument("--repeat-texts", action="store_true", help="add no unique words")
    parser.add_argument("--precision", choices=("exact", "mixed"), default="exact")
    arguments = parser.parse_args()

    texts, client_count = td.load_examples(arguments.dataset).texts, arguments.clients
    with tempfile.TemporaryDirectory() as parent:
        directory = shutil.copytree(arguments.defense, Path(parent, "moved"))
        with _start_server(directory, arguments.precision) as server:
            if "throughput" in arguments.parts:
                defense = td.load_defense(arguments.defense).with_precision(arguments.precision)
                rounds = batched(cycle(texts), arguments.texts, strict=False)
                _measure_throughput(
                    server, defense, list(islice(rounds, arguments.rounds + 1)), client_count
                )
            if "errors" in arguments.parts:
                _measure_errors(server)
            if "overload" in arguments.parts:
                _measure_overload(server, texts, client_count)
            if "memory" in arguments.parts:
                _measure_memory(server, texts, arguments)


if __name__ == "__main__":
    main()
