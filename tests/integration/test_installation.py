"""The first run of an installed copy, in a subprocess."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import textattack_defenses as td

pytestmark = pytest.mark.slow

# NLTK has no data, and every connection fails as it does offline.
FIRST_IMPORT_SCRIPT = """
import logging, socket, nltk
nltk.data.path.clear()
def raise_offline_error(*arguments, **options): raise OSError("offline")
socket.getaddrinfo = raise_offline_error
logger = logging.getLogger("application")
import textattack_defenses
from textattack.constraints.pre_transformation import StopwordModification
assert "the" in StopwordModification().stopwords
assert not logger.disabled
"""


def run_first_import(tmp_path):
    environment = {"HOME": str(tmp_path), "TA_CACHE_DIR": str(tmp_path / "cache")}
    command = [sys.executable, "-c", FIRST_IMPORT_SCRIPT]
    process = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return process.stdout + process.stderr


def test_linked_group_writable_install_imports_textattack(tmp_path):
    """uv links files to its cache, and NLTK rejects data with links or group write access."""
    shutil.copytree(Path(td.__file__).parent, "cached")
    shutil.copytree("cached", "textattack_defenses", copy_function=os.link)
    run_first_import(tmp_path)
    for path in Path("textattack_defenses").rglob("*"):
        path.chmod(0o775)
    run_first_import(tmp_path)


def test_first_import_without_network_prints_nothing(tmp_path):
    # jieba has invalid escape sequences, which Python reports when it has no cached bytecode.
    site_packages = Path(__import__("jieba").__file__).parents[1]
    shutil.copytree(site_packages / "jieba", "jieba", ignore=shutil.ignore_patterns("*.pyc"))
    assert run_first_import(tmp_path) == ""
