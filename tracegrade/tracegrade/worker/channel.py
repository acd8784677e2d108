"""Messages between a worker and a child process.

A batch's spans are tens of megabytes. `multiprocessing` would copy them several times, and read them in small pieces,
waiting for the interpreter's lock after each.
"""

import pickle
import socket
import struct
from multiprocessing.connection import wait
from typing import Any

_HEADER = struct.Struct("!?Q")  # whether the message is bytes, and its length


class Channel:
    """For one thread at a time. Raises OSError once the other end has gone."""

    def __init__(self, end: socket.socket) -> None:
        self._socket = end

    def __del__(self) -> None:
        self._socket.close()  # not sooner, since a thread may be waiting on it

    def has_message(self, seconds: float = 0) -> bool:
        return bool(wait([self._socket], seconds))

    def send(self, message: object) -> None:
        body = message if isinstance(message, bytes) else pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
        self._socket.sendall(_HEADER.pack(body is message, len(body)))
        self._socket.sendall(body)

    def receive(self) -> Any:
        is_bytes, size = _HEADER.unpack(self._read(_HEADER.size))
        return self._read(size) if is_bytes else pickle.loads(self._read(size))

    def _read(self, size: int) -> bytes:
        parts: list[bytes] = []
        while size:
            if not (part := self._socket.recv(size, socket.MSG_WAITALL)):
                raise ConnectionResetError
            parts.append(part)
            size -= len(part)
        return b"".join(parts)
