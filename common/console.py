"""What commands print."""

import atexit
import gc
import logging
import os
import sys
from collections.abc import Callable
from functools import partial, wraps
from io import TextIOWrapper
from typing import Annotated, Any

from rich.console import Console
from typer import Argument, Typer

from common.errors import InputError, explain

# Progress and messages go to stderr, so that results can be piped. Users' text is never markup.
console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
stdout = Console(markup=False, emoji=False, highlight=False)

Settings = Annotated[list[str] | None, Argument(metavar="[PRESET|FILE] [KEY=VALUE]...")]
# What importing diffusers says once torchao is installed. Neither concerns anything that we use.
_NOISE = {
    "torch.utils._pytree": "is an Enum subclass",
    "diffusers.quantizers.torchao.torchao_quantizer": "Unable to import `torchao` Tensor objects",
}


def new_app(description: str) -> Typer:
    """This runs before torch is imported."""
    # Idle OpenMP threads spin for milliseconds, on cores that another command may be waiting for.
    os.environ.setdefault("GOMP_SPINCOUNT", "3000")
    os.environ.setdefault("KMP_BLOCKTIME", "0")
    # Importing torch and its kin makes a million objects that never die. Sweeping them again and
    # again while they load, and once more at the exit, would nearly double a short command's time.
    gc.set_threshold(*gc.get_threshold()[:2], 250)
    atexit.register(gc.freeze)
    for name, words in _NOISE.items():
        logging.getLogger(name).addFilter(partial(_lacks, words))
    return Typer(
        help=description,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )


def _lacks(words: str, record: logging.LogRecord) -> bool:
    return words not in record.getMessage()


def warn(message: str) -> None:
    console.print(f"warning: {message}", style="yellow")


def reports_errors(command: Callable[..., None]) -> Callable[..., None]:
    """End a command with a message and exit status 2 on bad input, a full disk and the like."""

    @wraps(command)
    def run(*args: Any, **kwargs: Any) -> None:
        if isinstance(sys.stdout, TextIOWrapper):  # results are UTF-8, whatever the locale
            sys.stdout.reconfigure(encoding="utf-8")
        try:
            command(*args, **kwargs)
        except BrokenPipeError:
            raise  # typer ends quietly, as `| head` expects
        except (InputError, OSError) as error:
            console.print(f"error: {explain(error)}", style="red")
            raise SystemExit(2) from None

    return run
