"""Calls to a stand-in on loopback, so that what the SDK builds lazily is built before a fork and shared."""

import asyncio
import json
import re

from swarm.model.blocks import Block, Prompt, text_block
from swarm.model.client import Connection, Model
from swarm.model.spend import Spend
from swarm.model.wire import stream_events
from swarm_teamfiles.schema import DEFAULT_MODEL

_CONTENT: list[Block] = [
    {"type": "thinking", "thinking": "warm", "signature": "up"},
    text_block("warm"),
    {"type": "tool_use", "id": "up", "name": "Read", "input": {"file_path": "up"}},
]


class _Deaf:
    def streamed(self, text: str, *, thinking: bool) -> None: ...

    def wasted(self, spend: Spend) -> None: ...


async def _respond(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    kind, body = b"application/json", json.dumps({"id": DEFAULT_MODEL, "type": "model", "max_input_tokens": 1}).encode()
    if length := re.search(rb"(?i)content-length: (\d+)", await reader.readuntil(b"\r\n\r\n")):
        await reader.readexactly(int(length[1]))
        usage = {"input_tokens": 1, "output_tokens": 1, "cache_read_input_tokens": 1, "cache_creation_input_tokens": 1}
        kind, body = b"text/event-stream", b"".join(stream_events(DEFAULT_MODEL, _CONTENT, "tool_use", usage, 99))
    writer.write(b"HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-type: %b\r\n\r\n%b" % (kind, body))
    writer.close()


async def warm_up() -> None:
    async with await asyncio.start_server(_respond, "127.0.0.1", 0) as server:
        connection = Connection(stand_in=f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}")
        prompt = Prompt([text_block("warm")], [], [{"role": "user", "content": [text_block("up")]}])
        await Model(connection, DEFAULT_MODEL).answer(prompt, _Deaf())
        await connection.window(DEFAULT_MODEL)
        await connection.client.close()
