"""Servers that the user names, above all a vision-language model behind OpenAI's protocol."""

import base64
import io
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import KW_ONLY, asdict, dataclass, field
from functools import cached_property
from typing import Any, ClassVar, NamedTuple
from urllib.parse import urlsplit

from PIL import Image

from common.errors import InputError, require, require_between, require_positive


class CallFailed(Exception):
    """No usable answer came. It is reported, and tried again by the next run."""


class Answer(NamedTuple):
    text: str
    is_whole: bool


@dataclass
class Server:
    # How it is reached, which decides no result: these may differ when work is resumed.
    may_change: ClassVar[tuple[str, ...]] = "url", "key_from", "parallel", "timeout", "retries"

    url: str = ""
    _: KW_ONLY
    # Not OPENAI_API_KEY, which would then go to whatever host is named.
    key_from: str = "POCA_API_KEY"
    parallel: int = 8
    timeout: float = 120  # seconds
    retries: int = 4  # after a rate limit, a time-out or a server's error

    def __post_init__(self) -> None:
        parts = urlsplit(self.url)
        require(parts.scheme in ("http", "https") and parts.hostname, "url must be http(s)://…")
        require(
            "@" not in parts.netloc and not parts.query,
            f"url may hold no key or query; put the key in ${self.key_from}",
        )
        require(self.key_from.isidentifier(), "key_from names an environment variable")
        require_positive(self, "parallel", "timeout")
        require_between(self, 0, 100, "retries")

    @property
    def origin(self) -> dict[str, Any]:
        """The settings that its answers depend on."""
        return {key: value for key, value in asdict(self).items() if key not in self.may_change}

    @cached_property
    def _client(self) -> Any:
        """OpenAI's client posts any JSON, and backs off as a server asks it to."""
        from openai import Omit, OpenAI

        return OpenAI(
            base_url=re.sub("/(chat/completions|compute)/?$", "", self.url),
            api_key=os.getenv(self.key_from) or "none",
            timeout=self.timeout,
            max_retries=self.retries,
            default_headers={"OpenAI-Organization": Omit(), "OpenAI-Project": Omit()},  # type: ignore[dict-item]
        )

    def post(self, path: str, body: dict[str, Any]) -> Any:
        with self._calling():
            return self._client.post(path, body=body, cast_to=object)

    def require_reachable(self, path: str) -> None:
        """Any answer will do, but for a refusal of the key."""
        from openai import APIStatusError, AuthenticationError

        try:
            with self._calling():
                try:
                    self._client.get(path, cast_to=str, options={"max_retries": 1})
                except APIStatusError as error:
                    if isinstance(error, AuthenticationError):
                        raise
        except CallFailed as error:
            advice = f"Check the url, and any key in ${self.key_from}"
            raise InputError(f"{self.url} cannot be used ({error}). {advice}") from None

    @contextmanager
    def _calling(self) -> Iterator[None]:
        from openai import OpenAIError

        try:
            yield
        except (OpenAIError, AttributeError, TypeError, ValueError) as error:
            message, key = f"{type(error).__name__}: {error}", os.getenv(self.key_from)
            raise CallFailed((message.replace(key, "…") if key else message)[:300]) from None


@dataclass
class Endpoint(Server):
    """Its `url` goes up to /chat/completions."""

    model: str = ""
    # Null is the server's own limit. A model's thinking counts against it, too.
    max_tokens: int | None = None
    jpeg_quality: int | None = None  # null sends PNG: JPEG blurs the strokes that are judged
    options: dict[str, Any] = field(default_factory=dict)  # further fields of the request

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.model, "model: name the model that the endpoint serves")
        require_positive(self, *([] if self.max_tokens is None else ["max_tokens"]))
        require_between(self, 1, 100, *([] if self.jpeg_quality is None else ["jpeg_quality"]))

    def answer(self, picture: Image.Image, instruction: str) -> Answer:
        kind = "jpeg" if self.jpeg_quality else "png"
        url = f"data:image/{kind};base64,{as_base64(picture, self.jpeg_quality)}"
        parts = [
            {"type": "image_url", "image_url": {"url": url}},
            {"type": "text", "text": instruction},
        ]
        with self._calling():
            (choice,) = self._client.chat.completions.create(
                model=self.model,
                messages=[{"role": "user", "content": parts}],
                temperature=0,
                **({"max_tokens": self.max_tokens} if self.max_tokens else {}),
                extra_body=self.options,
            ).choices
            text, ending = choice.message.content, choice.finish_reason
        if ending == "content_filter" or not (isinstance(text, str) or ending == "length"):
            raise CallFailed(f"the answer was withheld ({ending})")
        # Some servers leave the thinking in the answer.
        return Answer((text or "").rpartition("</think>")[2], ending != "length")

    def ask(self, picture: Image.Image, instruction: str) -> str:
        """A whole answer."""
        text, is_whole = self.answer(picture, instruction)
        if not is_whole:
            raise CallFailed("the answer was cut off; raise max_tokens, which thinking uses too")
        return text


def as_base64(picture: Image.Image, jpeg_quality: int | None = None) -> str:
    file = io.BytesIO()
    if jpeg_quality:
        picture.save(file, "JPEG", quality=jpeg_quality)
    else:
        picture.save(file, "PNG", compress_level=1)
    return base64.b64encode(file.getvalue()).decode()


def json_value(answer: str, name: str) -> Any:
    """From an answer's JSON object, bare or fenced."""
    try:
        return json.loads(answer[answer.find("{") : answer.rfind("}") + 1], strict=False)[name]
    except (ValueError, KeyError, TypeError, RecursionError):
        raise CallFailed(f"the answer has no JSON with `{name}`: {answer[:200]}") from None


def json_field(answer: str, name: str) -> str:
    """A value that is text. A list is joined by spaces."""
    value = json_value(answer, name)
    try:
        return value if isinstance(value, str) else " ".join(value)
    except TypeError:
        raise CallFailed(f"the answer's `{name}` is no text: {answer[:200]}") from None
