"""`import textattack` writes output that users cannot act on, and disables existing loggers."""

import io
import logging
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial


def silence_import_warnings() -> AbstractContextManager[None]:
    """Hide warnings about the source of TextAttack's dependencies, such as invalid escapes.

    Returns:
        The scope in which all warnings are ignored.
    """
    return warnings.catch_warnings(action="ignore")


@contextmanager
def silence_post_install() -> Iterator[None]:
    """Let the first import download NLTK data, but without progress or connection errors.

    This package needs none of that data. NLTK names what is missing when a stock recipe reads it.
    """
    import nltk

    download = nltk.download
    install_logger = logging.getLogger("textattack.shared.utils.install")
    enabled_loggers = [
        logger
        for logger in logging.root.manager.loggerDict.values()
        if isinstance(logger, logging.Logger) and not logger.disabled
    ]

    def is_warning(record: logging.LogRecord) -> bool:
        return record.levelno >= logging.WARNING

    nltk.download = partial(download, quiet=True, print_error_to=io.StringIO())
    install_logger.addFilter(is_warning)
    try:
        yield
    finally:
        nltk.download = download
        install_logger.removeFilter(is_warning)
        # TextAttack calls `dictConfig` with its default, `disable_existing_loggers=True`.
        for logger in enabled_loggers:
            logger.disabled = False
