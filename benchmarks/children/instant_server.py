"""An OpenAI-compatible server on loopback that answers at once, so that only the harness is timed."""

import asyncio
import contextlib
import json
import re

_CHOICE = {"index": 0, "message": {"role": "assistant", "content": "42"}, "finish_reason": "stop"}
_USAGE = {"prompt_tokens": 30, "completion_tokens": 1, "total_tokens": 31}
_BODY = json.dumps(
    {"id": "1", "object": "chat.completion", "created": 0, "model": "instant", "choices": [_CHOICE], "usage": _USAGE}
)
_HEAD = f"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: {len(_BODY)}\r\n"
_completions = 0  # sent with each response, as proof that a harness asked for every item


async def _serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    global _completions
    with contextlib.suppress(asyncio.IncompleteReadError, ConnectionError):
        while True:
            head = await reader.readuntil(b"\r\n\r\n")
            length = re.search(rb"(?i)content-length: (\d+)", head)
            await reader.readexactly(int(length[1]) if length else 0)
            _completions += head.startswith(b"POST")
            writer.write(f"{_HEAD}Completions: {_completions}\r\n\r\n{_BODY}".encode())
    writer.close()


async def main() -> None:
    server = await asyncio.start_server(_serve, "127.0.0.1", 0)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main())
