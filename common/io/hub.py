"""Published weights, from a local path or from huggingface.co."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from common.console import console
from common.errors import InputError, require


def check_source(source: str) -> None:
    """A path that exists, or something shaped like a hub name."""
    owner, _, name = source.partition("/")
    is_hub_name = owner[:1].isalnum() and name and "/" not in name and not Path(owner).exists()
    require(Path(source).exists() or is_hub_name, f"{source} is no folder, file or hub name")


def model_folder(source: str, download: Callable[..., str]) -> Path:
    """Once all its files are cached, nothing touches the network."""
    if Path(source).exists():
        return Path(source)
    _without_telemetry()
    with suppress(OSError):  # how the hub client says that some are missing
        return Path(download(source, local_files_only=True))
    with _explained(source, "name the folder that it prints"):
        return Path(download(source))


def hub_file(repository: str, name: str, setting: str) -> Path:
    """Once the file is cached, nothing touches the network."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if isinstance(cached := try_to_load_from_cache(repository, name), str):
        return Path(cached)
    _without_telemetry()
    console.print(f"Downloading {name} from huggingface.co/{repository}, once")
    with _explained(f"{repository} {name}", f"give the file as {setting}"):
        return Path(hf_hub_download(repository, name))


def _without_telemetry() -> None:
    """For it, the client would contact the hub even when told to use local files only."""
    from huggingface_hub import constants

    constants.HF_HUB_DISABLE_TELEMETRY = True


def _is_gated(error: BaseException | None) -> bool:
    """diffusers wraps the hub client's error in its own."""
    from huggingface_hub.errors import GatedRepoError

    return error is not None and (isinstance(error, GatedRepoError) or _is_gated(error.__cause__))


@contextmanager
def _explained(what: str, advice: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the hub client raises its HTTP library's errors too
        from huggingface_hub.constants import HF_HUB_CACHE

        if _is_gated(error):
            raise InputError(
                f"{what} is gated: accept its licence at huggingface.co/{what.split()[0]}, "
                "then log in with `hf auth login`"
            ) from None
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"cannot get {what} from huggingface.co ({cause}). "
            f"Where the hub can be reached, run `hf download {what}`. "
            f"Then copy its models--… folder into {HF_HUB_CACHE}, or {advice}"
        ) from None
