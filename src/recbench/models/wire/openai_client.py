"""A server with OpenAI's interface, through the `openai` package."""

from typing import Any

import httpx2
import openai

from recbench.core.errors import ItemError
from recbench.core.messages import Reply
from recbench.models.address import Address
from recbench.models.failures import Unreachable
from recbench.models.wire.completion import read_completion
from recbench.models.wire.errors import http_failure
from recbench.models.wire.transport import http_client


class OpenAIClient:
    def __init__(self, address: Address, headers: dict[str, str], timeout_s: float) -> None:
        http = http_client(address.origin, timeout_s)
        self._client = openai.OpenAI(
            base_url=address.origin + address.path,
            api_key="unused",  # the headers have it, or there is none
            default_query=address.query or None,
            http_client=http,
            timeout=http.timeout,
            max_retries=0,  # recbench's own retries are recorded
        )
        self._options: openai.RequestOptions = {"headers": {"Authorization": openai.omit, **headers}}

    def chat(self, payload: dict[str, Any]) -> Reply:
        """`post` and not `chat.completions.create`, whose types fit only OpenAI's own replies."""
        try:
            response = self._client.post(
                "/chat/completions", body=payload, cast_to=httpx2.Response, options=self._options
            )
        except openai.APIStatusError as error:
            raise http_failure(error.status_code, error.response.text, error.response.headers) from None
        except openai.APIConnectionError as error:
            cause = error.__cause__
            raise (
                cause
                if isinstance(cause, ItemError)
                else Unreachable(f"the connection failed ({type(cause).__name__})")
            ) from None
        return read_completion(response.text, response.headers)
