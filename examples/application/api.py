"""Counts page views in PostgreSQL and in Redis, and queues a job for each.

It uses only the standard library, so that it runs on the stock image.
"""

import json
import queue
import signal
import socket
import struct
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PROTOCOL_VERSION = 3 << 16


class Session:
    """One connection to PostgreSQL."""

    def __init__(self) -> None:
        self.stream = socket.create_connection(("postgres", 5432)).makefile("rwb")
        self.exchange(b"", struct.pack("!I", PROTOCOL_VERSION) + b"user\0postgres\0\0")

    def query(self, sql: str) -> bytes:
        """Returns the first value of the last row."""
        return self.exchange(b"Q", sql.encode() + b"\0")

    def exchange(self, kind: bytes, body: bytes) -> bytes:
        """Sends one message, and reads until the server is ready for the next."""
        self.stream.write(kind + struct.pack("!I", len(body) + 4) + body)
        self.stream.flush()
        value = b""
        while kind != b"Z":
            kind, length = struct.unpack("!cI", self.stream.read(5))
            body = self.stream.read(length - 4)
            if kind == b"E":
                raise ConnectionError(body)
            if kind == b"D":
                value = body[6:]
        return value


# Like most pools, it keeps its connections for life and does not test them.
# So a database that slept first would cost an error.
pool: queue.SimpleQueue[Session] = queue.SimpleQueue()


def count_in_postgres() -> int:
    try:
        session = pool.get_nowait()
    except queue.Empty:
        session = Session()
    views = session.query(
        "CREATE TABLE IF NOT EXISTS views ();"
        "INSERT INTO views DEFAULT VALUES;"
        "SELECT count(*) FROM views"
    )
    pool.put(session)
    return int(views)


def count_in_redis() -> int:
    with socket.create_connection(("redis", 6379)) as redis:
        redis.sendall(b"RPUSH jobs view\r\nINCR views\r\n")
        answers = redis.makefile("rb")
        answers.readline()
        return int(answers.readline().removeprefix(b":"))


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        counts = {}
        if self.path == "/":
            counts = {"postgres": count_in_postgres(), "redis": count_in_redis()}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(counts).encode())


signal.signal(signal.SIGTERM, lambda *_: sys.exit())
server = ThreadingHTTPServer(("", 8080), Handler)
print("listening")
server.serve_forever()
