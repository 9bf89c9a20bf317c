"""The `setup` command."""

import argparse

from textattack_defenses.compatibility.nltk_stopwords import install_stopwords

SUMMARY = "install the stop words that the stock textattack command requires"
DESCRIPTION = (
    "The stock `textattack` command cannot start without NLTK's English stop words. If NLTK has "
    "none, copy the packaged list to NLTK's data path."
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add no arguments, because `setup` has none.

    Args:
        parser: The command's parser.
    """


def run_command(arguments: argparse.Namespace) -> None:
    """Install the stop words if NLTK has none.

    Args:
        arguments: The parsed command line.
    """
    path = install_stopwords()
    print(f"Wrote {path}." if path else "NLTK already has English stop words.")
