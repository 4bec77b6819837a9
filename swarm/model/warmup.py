"""One call against a mock transport, so that what the SDK builds lazily is built before a fork and shared."""

import httpx2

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


def _respond(request: httpx2.Request) -> httpx2.Response:
    if request.method == "GET":
        return httpx2.Response(200, json={"id": DEFAULT_MODEL, "type": "model", "max_input_tokens": 1})
    events = stream_events(DEFAULT_MODEL, _CONTENT, "tool_use", {"input_tokens": 1, "output_tokens": 1}, 99)
    return httpx2.Response(200, headers={"content-type": "text/event-stream"}, content=b"".join(events))


async def warm_up() -> None:
    connection = Connection(httpx2.MockTransport(_respond))
    prompt = Prompt([text_block("warm")], [], [{"role": "user", "content": [text_block("up")]}])
    await Model(connection, DEFAULT_MODEL).answer(prompt, _Deaf())
    await connection.window(DEFAULT_MODEL)
    await connection.client.close()
    await httpx2.AsyncHTTPTransport(verify=False).aclose()  # loads the real transport; connects to nothing
