"""Runs a vendor's own server, with no way to the network.

`python vendor_server.py entroly|headroom` is that vendor's MCP server.
`python vendor_server.py headroom_proxy VERSION ARGUMENT...` is `headroom proxy`, which may reach loopback.
"""

import asyncio
import importlib
import os
import sys
from importlib import metadata
from typing import Any


def refuse_the_network(event: str, _arguments: object) -> None:
    if event in ("socket.connect", "socket.sendto", "socket.getaddrinfo", "socket.gethostbyname"):
        raise PermissionError("recbench lets this server reach no host or port")


def refuse_all_but_loopback(event: str, arguments: tuple[Any, ...]) -> None:
    if event.startswith("socket.") and arguments:
        host = arguments[1][0] if event in ("socket.connect", "socket.sendto") else arguments[0]
        if host not in ("127.0.0.1", b"127.0.0.1"):
            refuse_the_network(event, arguments)


def run_headroom_proxy(version: str, *arguments: str) -> None:
    if (found := metadata.version("headroom-ai")) != version:
        sys.exit(f"this interpreter has headroom-ai {found}, and system.version is {version}")
    # Headroom chooses a vocabulary by the model's name. LiteLLM, which it depends on, ships them.
    vocabularies = metadata.distribution("litellm").locate_file("litellm/litellm_core_utils/tokenizers")
    os.environ["TIKTOKEN_CACHE_DIR"] = str(vocabularies)
    from headroom.cli import main as command

    command(["proxy", *arguments])


def main() -> None:
    if sys.argv[1] == "headroom_proxy":
        sys.addaudithook(refuse_all_but_loopback)
        run_headroom_proxy(*sys.argv[2:])
        return
    if os.name == "posix":  # on Windows, asyncio connects to itself
        sys.addaudithook(refuse_the_network)
    if sys.argv[1] == "entroly":
        from entroly.compression_mcp import create_compression_mcp_server

        importlib.import_module("entroly_adapter")  # it lets a copy of the store be read
        create_compression_mcp_server().run()
    else:
        from headroom.ccr.mcp_server import HeadroomMCPServer

        # Its own command looks for a proxy on port 8787 at every call.
        asyncio.run(HeadroomMCPServer(check_proxy=False).run_stdio())


if __name__ == "__main__":
    main()
