"""A client for the HTTP API of `reach up`, on the standard library alone. Copy this file into your project.

    reach = Reach()                              # REACH_URL, and REACH_TOKEN or the token file
    reach.call("greet", {"name": "Ada"})         # the result, or raises ReachError
    reach.send("report.build", month).result()   # a task, which survives restarts
    for update in reach.stream("answer", text):  # progress as it comes
        ...

    @reach.provide("greet", description="Says hello")
    def greet(person, job):
        return f"Hello, {person['name']}."

    reach.serve()

Options have the library's names, such as key, to, timeoutMs and idempotent, and None leaves one unset.
Values are JSON values and bytes.
"""

import base64
import http.client
import json
import logging
import os
import queue
import signal
import threading
import time
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import quote, urlencode, urlsplit

log = logging.getLogger("reach")

WAIT_MS = 25_000
RECONNECT_SECONDS = 1
RESUME_ATTEMPTS = 4
BROKEN = (OSError, http.client.HTTPException)


class ReachError(Exception):
    """`outcome` is "not-run" (certain), "failed" or "unknown". A handler may raise one of its own."""

    def __init__(self, code, message, outcome="failed", final=False, retry_after_ms=None, details=None):
        super().__init__(f"{code}: {message}")
        self.code, self.message, self.outcome = code, message, outcome
        self.final, self.retry_after_ms, self.details = final, retry_after_ms, details


class RequestError(ReachError):
    """From a request of this client's. Its outcome speaks of that request, and not of a handler that it escapes."""

    @classmethod
    def of(cls, problem):
        fields = (problem.get(name) for name in ("code", "detail", "outcome", "final", "retryAfterMs", "details"))
        return cls(*fields)


def _encode(value):
    def as_base64(data):
        if not isinstance(data, (bytes, bytearray)):
            raise TypeError(f"A {type(data).__name__} cannot be sent")
        return {"$bytes": base64.b64encode(data).decode()}

    return json.dumps(value, default=as_base64, allow_nan=False).encode()


def _decode(data):
    def as_bytes(fields):
        return base64.b64decode(fields["$bytes"]) if fields.keys() == {"$bytes"} else fields

    return json.loads(data, object_hook=as_bytes) if data else None


def _given(options):
    return {name: value for name, value in options.items() if value is not None}


def _path(verb, capability, options):
    query = {name: value if isinstance(value, str) else json.dumps(value) for name, value in _given(options).items()}
    return f"/v1/{verb}/{quote(capability)}?{urlencode(query)}"


class Reach:
    def __init__(self, url=None, token=None):
        url = url or os.environ.get("REACH_URL") or "127.0.0.1:7780"
        self.url = urlsplit(url if "://" in url else f"http://{url}")
        self._token = (token or os.environ.get("REACH_TOKEN", "")).strip()
        self._handlers = {}
        self._warned = None
        self._stopping = threading.Event()
        # A signal's handler can deadlock on an Event's lock, and cannot on this.
        self._wake = queue.SimpleQueue()

    def call(self, capability, input=None, **options):
        return self._request("POST", _path("call", capability, options), input)

    def send(self, capability, input=None, **options):
        """Returns once the task is on the sidecar's disk."""
        response = self._open("POST", _path("send", capability, options), input)
        self._read(response)
        # With waitMs, the body may be the task's result.
        return Task(self, response.headers["Location"].rpartition("/")[2])

    def task(self, task_id):
        return Task(self, task_id)

    def stream(self, capability, input=None, on_ask=None, on_restart=None, **options):
        """A call whose progress can be iterated over. After that, its `result` is set."""
        path = _path("call", capability, {"ask": on_ask is not None, **options})
        return Stream(self, ("POST", path, input), on_ask, on_restart)

    def provide(self, capability, concurrency=1, **options):
        """Decorates a function of the input and a Job. `serve` runs it on `concurrency` threads."""

        def register(handler):
            self._handlers[capability] = (handler, {"concurrency": concurrency, **_given(options)})
            return handler

        return register

    def serve(self):
        """Takes work until SIGTERM, Ctrl-C or `stop`, and then lets the jobs under way finish."""
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, lambda *_: self._wake.put(None))
        faults = []
        workers = []
        for capability, (handler, options) in self._handlers.items():
            for _ in range(options["concurrency"]):
                workers.append(busy := threading.Lock())
                arguments = ({capability: options}, handler, busy, faults)
                threading.Thread(target=self._work, args=arguments, daemon=True).start()
        with suppress(KeyboardInterrupt):
            self._wake.get()
        self.stop()
        for busy in workers:
            with busy:
                pass
        if faults:
            raise faults[0]

    def stop(self):
        self._stopping.set()
        self._wake.put(None)

    def _work(self, declaration, handler, busy, faults):
        while not self._stopping.is_set():
            try:
                offer = self._request("POST", "/v1/work", {"capabilities": declaration, "waitMs": WAIT_MS})
                self._warned = None
                with busy:
                    # A job that is not taken goes back to its caller.
                    if offer and not self._stopping.is_set():
                        self._run(offer["job"], handler)
            except Exception as error:
                code = getattr(error, "code", None)
                if code in ("UNREACHABLE", "CLOSED"):
                    if self._warned != error.message:
                        self._warned = error.message
                        log.warning("%s Trying again.", error.message)
                    self._stopping.wait(RECONNECT_SECONDS)
                elif code != "NO_SUCH_JOB":
                    faults.append(error)
                    self.stop()

    def _run(self, job_id, handler):
        # This response stays open while the job runs. That is how the sidecar knows that the agent is alive.
        held = self._open("POST", f"/v1/jobs/{job_id}/take")
        job = Job(self, held)
        try:
            job._report("result", value=handler(job.input, job))
        except BaseException as error:
            job._fail(error)

    def _bearer(self):
        """The file is read each time, so that a rotated token is taken up."""
        home = Path(os.environ.get("REACH_HOME") or Path.home() / ".reach")
        file = Path(os.environ.get("REACH_TOKEN_FILE") or home / "http-token")
        try:
            return self._token or file.read_text(encoding="utf-8-sig").split()[0]
        except (FileNotFoundError, IndexError) as error:
            advice = "Start `reach up --http` with the same REACH_HOME, or set REACH_TOKEN."
            raise RequestError("UNREACHABLE", f"There is no token in {file}. {advice}", "not-run") from error

    def _open(self, method, path, value=None, headers=()):
        """A connection for each request, since one that is kept may be closed just as a request is sent."""
        body = _encode(value) if method == "POST" else None
        kind = http.client.HTTPSConnection if self.url.scheme == "https" else http.client.HTTPConnection
        connection = kind(self.url.netloc)
        outcome = "not-run"
        try:
            headers = {"Authorization": f"Bearer {self._bearer()}", "Connection": "close", **dict(headers)}
            connection.connect()
            outcome = "unknown"
            # A refusal, as of a body that is too large, comes before all of the body has been sent.
            with suppress(ConnectionError):
                connection.request(method, path, body, {"Content-Type": "application/json", **headers})
            response = connection.getresponse()
        except BROKEN as error:
            connection.close()
            raise self._unreachable(error, outcome) from error
        if response.status >= 400:
            raise RequestError.of(self._read(response))
        return response

    def _read(self, response):
        try:
            with response:
                return _decode(response.read())
        except BROKEN as error:
            raise self._unreachable(error) from error

    def _request(self, method, path, value=None):
        return self._read(self._open(method, path, value))

    def _unreachable(self, why, outcome="unknown"):
        return RequestError("UNREACHABLE", f"No answer from `reach up` at {self.url.geturl()}: {why}.", outcome)


class Task:
    def __init__(self, reach, task_id):
        self._reach, self.id, self._url = reach, task_id, f"/v1/tasks/{task_id}"

    def status(self):
        return self._reach._request("GET", self._url)

    def result(self):
        while True:
            response = self._reach._open("GET", f"{self._url}/result?waitMs={WAIT_MS}")
            value = self._reach._read(response)
            if response.status == 200:
                return value

    def updates(self, on_ask=None, on_restart=None):
        """The task's progress, from the first update."""
        return Stream(self._reach, ("GET", f"{self._url}/events"), on_ask, on_restart)

    def cancel(self):
        return self._reach._request("POST", f"{self._url}/cancel")


class Stream:
    """Reads server-sent events, and resumes if the connection breaks."""

    def __init__(self, reach, request, on_ask, on_restart):
        self._reach, self._request, self._on_ask, self._on_restart = reach, request, on_ask, on_restart
        self._last_id = None
        self._is_started = False
        self.result = None

    def __iter__(self):
        if self._is_started:
            raise RuntimeError("A stream can be iterated over only once, since that runs its call.")
        self._is_started = True
        with closing(self._events()) as events:
            for kind, data in events:
                if kind == "progress":
                    yield data
                elif kind == "ask" and self._on_ask:
                    self._reach._request("POST", data["url"], self._on_ask(data["question"]))
                elif kind == "restart" and self._on_restart:
                    self._on_restart()
                elif kind == "error":
                    raise RequestError.of(data)
                elif kind == "result":
                    self.result = data
                    return

    def _events(self):
        headers = {"Accept": "text/event-stream"}
        yield from self._read(self._reach._open(*self._request, headers=headers))
        failures = 0
        # Without an event's id, asking again would start the work again.
        while self._last_id and failures < RESUME_ATTEMPTS:
            time.sleep(failures * RECONNECT_SECONDS)
            resumed_at = headers["Last-Event-ID"] = self._last_id
            try:
                yield from self._read(self._reach._open(*self._request, headers=headers))
            except RequestError as error:
                if error.code != "UNREACHABLE":
                    raise
            failures = failures + 1 if self._last_id == resumed_at else 0
        raise self._reach._unreachable("the stream broke off")

    def _read(self, response):
        fields = {}
        with response, suppress(*BROKEN):
            for line in response:
                if line != b"\n":
                    name, _, value = line.rstrip(b"\n").partition(b": ")
                    fields[name] = value
                    continue
                if b"event" in fields:
                    self._last_id = fields[b"id"].decode()
                    yield fields[b"event"].decode(), _decode(fields[b"data"])
                fields = {}


class Job:
    """What a handler knows of its work: `caller`, `id`, `attempt`, `trace_id`, and the event `canceled`."""

    def __init__(self, reach, held):
        try:
            message = _decode(held.readline())
            self._url, self._parent = f"/v1/jobs/{message['job']}", message["parent"]
        except (*BROKEN, ValueError, TypeError) as error:
            held.close()
            raise reach._unreachable("the job was cut off") from error
        self._reach = reach
        self.input, self.caller, self.id = message["input"], message["caller"], message["id"]
        self.attempt, self.trace_id = message["attempt"], message["traceId"]
        self.canceled = threading.Event()
        threading.Thread(target=self._watch, args=(held,), daemon=True).start()

    def progress(self, update):
        """Waits while the caller is behind. Raises if the job has been canceled."""
        self._report("progress", value=update)

    def ask(self, question):
        return self._report("ask", value=question).get("value")

    def call(self, capability, input=None, **options):
        """Carries on this job's trace, deadline and cancellation, as do `send` and `stream`."""
        return self._reach.call(capability, input, parent=self._parent, **options)

    def send(self, capability, input=None, **options):
        return self._reach.send(capability, input, parent=self._parent, **options)

    def stream(self, capability, input=None, **options):
        return self._reach.stream(capability, input, parent=self._parent, **options)

    def _watch(self, held):
        with held, suppress(*BROKEN):
            for line in held:
                if line.strip():
                    self.canceled.set()
        self.canceled.set()

    def _report(self, kind, **fields):
        reply = self._reach._request("POST", self._url, {"type": kind, **fields}) or {}
        fault = reply if reply.get("type") == "cancel" else reply.get("error")
        if fault:
            raise RequestError(fault["code"], fault["message"])
        return reply

    def _fail(self, error):
        if isinstance(error, ReachError) and not isinstance(error, RequestError):
            own = {"code": error.code, "outcome": error.outcome, "final": error.final, "details": error.details}
            try:
                return self._report("error", message=error.message, retryAfterMs=error.retry_after_ms, **own)
            except (RequestError, TypeError, ValueError) as refusal:
                error = refusal
        if not self.canceled.is_set():
            log.error("A job failed.", exc_info=error)
        # A nested call has had its own retries, and more from here would multiply them.
        self._report("error", message=f"{type(error).__name__}: {error}", final=isinstance(error, RequestError))
