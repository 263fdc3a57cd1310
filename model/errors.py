"""The exceptions that reach a person as a message, not as a traceback."""

from pydantic import ValidationError


class HoaxwatchError(Exception):
    """Something that the user can put right. The message says what is wrong and what to do."""


class CannotLoad(HoaxwatchError):
    """A model did not load on this machine, which it may on another."""


class ModelBroke(HoaxwatchError):
    """The model fails its self-test while serving. A new process may mend that."""


def describe(error: ValidationError) -> str:
    """One line naming each invalid field. It leaves out their values, which may be secrets."""
    problems = []
    for problem in error.errors()[:5]:
        field = ".".join(map(str, problem["loc"]))
        message = "no such name" if problem["type"] == "extra_forbidden" else problem["msg"]
        message = message.removeprefix("Value error, ")
        problems.append(f"{field}: {message}" if field else message)
    return "; ".join(problems)
