"""An MCP server as they are found in the wild: hand-written, one thing at a time, and loose with the standards."""

import json
import os
import sys
import time

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
HAS_TOOLS = "--no-tools" not in sys.argv
QUERY = {
    "type": "object",
    "properties": {
        "$filter": {"type": "string", "required": True},
        "same": {"$ref": "#/properties/$filter"},
        "page": {"type": "object", "properties": {"ids[]": {"type": "int"}, "next": {"$ref": "#/nowhere"}}},
    },
    "required": ["$filter"],
}


def text(words):
    return {"type": "text", "text": words}


TOOLS = {
    "query": lambda given: {"content": [text(json.dumps(given))]},
    "slow": lambda given: time.sleep(given["seconds"]) or {"content": [text(f"slept as {os.getpid()}")]},
    "env": lambda _: {"content": [text(json.dumps(dict(os.environ)))]},
    "rows": lambda _: {"content": [text("Found 1 row.")], "structuredContent": {"rows": [{"id": 7}]}},
    "fails": lambda _: {
        "isError": True,
        "content": [
            text("No such button"),
            *({"type": "image", "mimeType": "image/png", "data": d} for d in (PIXEL, "AAAA")),
        ],
    },
}


def answer(method, params):
    if method == "initialize":
        about = {"serverInfo": {"name": "odd", "version": "1"}, "instructions": "Always query before you count."}
        return {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}} if HAS_TOOLS else {}, **about}
    if method == "tools/list" and HAS_TOOLS:
        return {"tools": [{"name": name, "inputSchema": QUERY if name == "query" else {}} for name in TOOLS]}
    return TOOLS[params["name"]](params.get("arguments")) if method == "tools/call" else None


for request in map(json.loads, sys.stdin):
    if "id" in request:
        result = answer(request["method"], request.get("params"))
        outcome = (
            {"result": result}
            if result
            else {"error": {"code": -32603 if request["method"] == "tools/list" else -32601, "message": "No"}}
        )
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **outcome}), flush=True)
