"""A server with OpenAI's interface, through the `openai` package."""

import logging
from typing import Any

import httpx2
import openai

from recbench.core.errors import ItemError
from recbench.core.messages import Reply
from recbench.models.address import Address
from recbench.models.event_loop import THREAD_NAME
from recbench.models.failures import Unreachable
from recbench.models.wire.completion import read_completion
from recbench.models.wire.errors import http_failure
from recbench.models.wire.transport import exchange

# It would write each URL, with any credential in its path, to the log of a program that calls recbench.
logging.getLogger("httpx2").addFilter(lambda record: record.threadName != THREAD_NAME)


class OpenAIClient:
    def __init__(self, address: Address, key_headers: dict[str, str]) -> None:
        self._client = openai.AsyncOpenAI(
            base_url=address.origin + address.path,
            api_key="unused",  # the transport has it, or there is none
            default_query=address.query or None,
            http_client=httpx2.AsyncClient(transport=_Transport(key_headers)),
            max_retries=0,  # recbench's own retries are recorded
        )

    async def chat(self, payload: dict[str, Any]) -> Reply:
        """`post` and not `chat.completions.create`, whose types fit only OpenAI's own replies."""
        try:
            response = await self._client.post("/chat/completions", body=payload, cast_to=httpx2.Response)
        except openai.APIStatusError as error:
            raise http_failure(error.status_code, error.response.text, error.response.headers) from None
        except openai.APIConnectionError as error:
            if isinstance(error.__cause__, ItemError):
                raise error.__cause__ from None
            raise Unreachable(f"the connection failed ({type(error.__cause__).__name__})") from None
        return read_completion(response.text, response.headers)


class _Transport(httpx2.AsyncBaseTransport):
    """Leaves out the SDK's other headers. They describe this machine, or come from variables meant for OpenAI alone."""

    def __init__(self, key_headers: dict[str, str]) -> None:
        self._key_headers = key_headers

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        headers = {name: request.headers[name] for name in ("Accept", "Content-Type", "User-Agent")}
        response = await exchange(request.method, str(request.url), headers | self._key_headers, request.content)
        waits = {name: response.headers[name] for name in ("retry-after", "retry-after-ms") if name in response.headers}
        return httpx2.Response(response.status, headers=waits, content=response.body)
