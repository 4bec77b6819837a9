"""A reply as the API streams it, for the warm-up and for the scripted server."""

import json
from collections.abc import Iterator

from swarm.providers.base import Block


def event(kind: str, **fields: object) -> bytes:
    return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n".encode()


def pieces(text: str, size: int) -> list[str]:
    return [text[at : at + size] for at in range(0, len(text), size)]


def stream_events(model: str, content: list[Block], stop_reason: str, usage: Block, piece: int) -> Iterator[bytes]:
    opening = {"id": "msg_scripted", "type": "message", "role": "assistant", "model": model, "content": []}
    yield event("message_start", message={**opening, "stop_reason": None, "usage": {**usage, "output_tokens": 1}})
    for index, block in enumerate(content):
        if block["type"] == "tool_use":
            empty = {**block, "input": {}}
            raw = block["input"] if isinstance(block["input"], str) else json.dumps(block["input"])
            deltas = [{"type": "input_json_delta", "partial_json": part} for part in pieces(raw, piece * 8)]
        else:
            kind = block["type"]
            empty = {key: kind if key == "type" else "" for key in block}
            deltas = [{"type": f"{kind}_delta", kind: part} for part in pieces(block[kind], piece)]
            if "signature" in block:
                deltas.append({"type": "signature_delta", "signature": block["signature"]})
        yield event("content_block_start", index=index, content_block=empty)
        for delta in deltas:
            yield event("content_block_delta", index=index, delta=delta)
        yield event("content_block_stop", index=index)
    ending = {"stop_reason": stop_reason, "stop_sequence": None}
    yield event("message_delta", delta=ending, usage={"output_tokens": usage["output_tokens"]})
    yield event("message_stop")
