"""Exceptions, warnings and argument checks. A message names the input, the cause and the remedy."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from numbers import Integral, Real


class Error(Exception):
    """An error that the user can fix. The command line prints it without a traceback."""


class InputError(Error, ValueError):
    """A file, name or argument is invalid."""


class MissingResourceError(InputError):
    """A model, dataset or word list could not be found or downloaded."""


class NotFittedError(Error, RuntimeError):
    """A defense that requires training was used before `fit`."""


class VictimError(Error, RuntimeError):
    """The victim raised an exception, or returned something other than class scores."""


class ResultWarning(UserWarning):
    """The operation continues, but its results may be misleading."""


def check_choice(name: str, value: object, choices: Iterable[object]) -> None:
    """Check that an argument is one of the allowed values.

    Args:
        name: The parameter's name, for the error message.
        value: The argument.
        choices: The allowed values.

    Raises:
        InputError: If `value` is not in `choices`.
    """
    if value not in (allowed := list(choices)):
        raise InputError(f'{name} "{value}" is not one of {", ".join(map(str, allowed))}.')


def check_count(name: str, value: object, minimum: int = 1) -> None:
    """Check that an argument is an integer with a lower bound.

    Args:
        name: The parameter's name, for the error message.
        value: The argument.
        minimum: The inclusive lower bound.

    Raises:
        InputError: If `value` is a bool, is not an integer, or is below the bound.
    """
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise InputError(f"{name} must be an integer of at least {minimum}, not {value!r}.")


def check_range(name: str, value: object, low: float = 0, high: float = 1) -> None:
    """Check that an argument is a real number in a closed interval.

    Args:
        name: The parameter's name, for the error message.
        value: The argument.
        low: The inclusive lower bound.
        high: The inclusive upper bound.

    Raises:
        InputError: If `value` is a bool, is not a number, or is outside the interval.
    """
    if isinstance(value, bool) or not isinstance(value, Real) or not low <= float(value) <= high:
        raise InputError(f"{name} must be a number from {low} to {high}, not {value!r}.")


def summarize_exception(error: BaseException) -> str:
    """Summarize another library's exception for use inside an error message.

    Args:
        error: The exception.

    Returns:
        Its class name and at most 300 characters of its first line.
    """
    lines = str(error).strip().splitlines()
    return f"{type(error).__name__}: {lines[0][:300]}" if lines else type(error).__name__


@contextmanager
def wrap_exceptions(
    problem: str,
    remedy: str = "",
    *,
    catch: tuple[type[Exception], ...] = (Exception,),
    raise_as: type[Error] = InputError,
) -> Iterator[None]:
    """Convert another library's exception into an `Error`. An `Error` propagates unchanged.

    Args:
        problem: The start of the message. A summary of the exception follows it.
        remedy: The end of the message.
        catch: The exception classes to convert.
        raise_as: The class of the new exception.

    Raises:
        Error: An instance of `raise_as`, if the block raises one of `catch`.
    """
    try:
        yield
    except Error:
        raise
    except catch as error:
        raise raise_as(f"{problem} ({summarize_exception(error)}). {remedy}".rstrip()) from error
