"""The error for faults that the user can mend."""


class InputError(ValueError):
    """A bad file, setting or argument. Commands print the message without a traceback."""


class StepFailed(InputError):
    """Raised by all ranks at once, so the run can be saved. It resumes by repeating the step."""


class OutOfMemory(StepFailed):
    pass


def explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error)


def require(condition: object, message: str) -> None:
    if not condition:
        raise InputError(message)


def require_positive(settings: object, *names: str, prefix: str = "") -> None:
    for name in names:
        value = getattr(settings, name)
        require(0 < value < float("inf"), f"{prefix}{name} must be above 0, not {value}")


def require_between(
    settings: object, low: float, high: float, *names: str, prefix: str = ""
) -> None:
    for name in names:
        value = getattr(settings, name)
        require(low <= value <= high, f"{prefix}{name} must be from {low} to {high}, not {value}")
