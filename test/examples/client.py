"""The Python client's harder cases, against a running sidecar. `npm run examples` runs it."""

import logging
import signal
import subprocess
import sys
import threading
import unittest
from pathlib import Path

FOLDER = Path(__file__).parents[2] / "examples" / "python"
sys.path.insert(0, str(FOLDER))
from reach import Reach, ReachError, Stream  # noqa: E402

logging.disable()
reach = Reach()
check = unittest.TestCase()
started, noticed = threading.Event(), threading.Event()
runs = []

reach.provide("echo")(lambda value, job: value)
reach.provide("unsendable")(lambda value, job: {1, 2})


@reach.provide("nested")
def nested(value, job):
    runs.append("nested")
    job.call("absent", waitForProvider=0)


@reach.provide("throttled")
def throttled(value, job):
    runs.append("throttled")
    if runs.count("throttled") == 1:
        raise ReachError("BUSY", "Later.", outcome="not-run", retry_after_ms=1)
    return job.attempt


@reach.provide("patient")
def patient(value, job):
    started.set()
    job.canceled.wait()
    noticed.set()


@reach.provide("count")
def count(value, job):
    runs.append("count")
    for number in range(value):
        job.progress(number)
    return "counted"


def failure_of(capability, value=None):
    with check.assertRaises(ReachError) as caught:
        reach.call(capability, value, waitForProvider=True)
    return caught.exception.code, caught.exception.outcome


server = threading.Thread(target=reach.serve, daemon=True)
server.start()

value = {"big": 2**64 - 1, "bytes": b"\0\xff", "text": "你好\n\u2028"}
check.assertEqual(reach.call("echo", value, waitForProvider=True), value)
check.assertEqual(failure_of("unsendable"), ("HANDLER_FAILED", "failed"))
check.assertEqual(failure_of("nested"), ("HANDLER_FAILED", "failed"))
check.assertEqual(reach.call("throttled", attempts=1, waitForProvider=True), 1)

check.assertEqual([reach.call("echo", number, key=None, to=None) for number in (1, 2)], [1, 2])
check.assertEqual(reach.send("echo", {"id": "mine"}, waitMs=20_000).result(), {"id": "mine"})
check.assertEqual(Reach(reach.url.netloc, f"{reach._bearer()}\n").call("echo", 1), 1)
check.assertEqual(failure_of("echo", "x" * 2**25), ("TOO_LARGE", "not-run"))

task = reach.send("patient")
started.wait()
task.cancel()
noticed.wait()


class BreakingStream(Stream):
    """Loses its connection after every second event."""

    def _read(self, response):
        events = super()._read(response)
        yield from (event for _, event in zip(range(2), events))
        events.close()


stream = BreakingStream(reach, ("POST", "/v1/call/count?waitForProvider=true", 5), None, None)
check.assertEqual((list(stream), stream.result), ([0, 1, 2, 3, 4], "counted"))
check.assertRaises(RuntimeError, list, stream)
check.assertEqual(runs, ["nested", "throttled", "throttled", "count"])

dying = "import os, reach; r = reach.Reach(); r.provide('dies')(lambda *_: os._exit(1)); r.serve()"
with subprocess.Popen([sys.executable, "-B", "-c", dying], cwd=FOLDER):
    check.assertEqual(failure_of("dies"), ("UNREACHABLE", "unknown"))

reach.stop()
server.join()

# On the main thread, `serve` handles SIGTERM. A second one may come while `stop` holds this lock.
reach.serve()
with reach._stopping._cond:
    signal.raise_signal(signal.SIGTERM)
print("ok")
