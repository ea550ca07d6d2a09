"""A vision-language model behind an OpenAI-compatible endpoint that the user names."""

import base64
import io
import json
import os
import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

from PIL import Image

from common.errors import require, require_between, require_positive


class CallFailed(Exception):
    """No usable answer came. It is reported, and tried again by the next run."""


@dataclass
class Endpoint:
    url: str = ""  # up to /chat/completions
    model: str = ""
    # Not OPENAI_API_KEY, which would then go to whatever host is named.
    key_from: str = "POCA_API_KEY"
    parallel: int = 8
    timeout: float = 120  # seconds
    retries: int = 4  # after a rate limit, a time-out or a server's error
    max_tokens: int = 2048
    options: dict[str, Any] = field(default_factory=dict)  # further fields of the request

    def __post_init__(self) -> None:
        parts = urlsplit(self.url)
        require(parts.scheme in ("http", "https") and parts.hostname, "url must be http(s)://…")
        require(
            "@" not in parts.netloc and not parts.query,
            f"url may hold no key or query; put the key in ${self.key_from}",
        )
        require(self.model, "model: name the model that the endpoint serves")
        require(self.key_from.isidentifier(), "key_from names an environment variable")
        require_positive(self, "parallel", "timeout", "max_tokens")
        require_between(self, 0, 100, "retries")

    @cached_property
    def _client(self) -> Any:
        from openai import Omit, OpenAI

        return OpenAI(
            base_url=self.url,
            api_key=os.getenv(self.key_from) or "none",
            timeout=self.timeout,
            max_retries=self.retries,
            default_headers={"OpenAI-Organization": Omit(), "OpenAI-Project": Omit()},  # type: ignore[dict-item]
        )

    def ask(self, picture: Image.Image, instruction: str) -> str:
        from openai import OpenAIError

        jpeg = io.BytesIO()
        picture.save(jpeg, "JPEG")
        url = "data:image/jpeg;base64," + base64.b64encode(jpeg.getvalue()).decode()
        parts = [
            {"type": "image_url", "image_url": {"url": url}},
            {"type": "text", "text": instruction},
        ]
        try:
            (choice,) = self._client.chat.completions.create(
                model=self.model,
                messages=[{"role": "user", "content": parts}],
                temperature=0,
                max_tokens=self.max_tokens,
                extra_body=self.options,
            ).choices
            answer, ending = choice.message.content, choice.finish_reason
        except (OpenAIError, AttributeError, TypeError, ValueError) as error:
            message, key = f"{type(error).__name__}: {error}", os.getenv(self.key_from)
            raise CallFailed((message.replace(key, "…") if key else message)[:300]) from None
        if ending in ("length", "content_filter") or not isinstance(answer, str):
            raise CallFailed(f"the answer was cut off or withheld ({ending})")
        return answer


def json_field(answer: str, name: str) -> str:
    """From an answer's JSON object, bare or fenced. A list is joined by spaces."""
    braces = re.search(r"\{.*\}", answer, re.DOTALL)
    try:
        value = json.loads(braces[0] if braces else "", strict=False)[name]
        return value if isinstance(value, str) else " ".join(value)
    except (ValueError, KeyError, TypeError, RecursionError):
        raise CallFailed(f"the answer has no JSON with `{name}`: {answer[:200]}") from None
