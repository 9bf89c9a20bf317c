"""A gate's checks as terminal text and as JUnit XML."""

import textwrap
from collections.abc import Sequence
from xml.etree import ElementTree

from textattack_defenses.evaluation.comparison.gate import Check
from textattack_defenses.reporting.characters import escape_invisible_characters

_LINE_WIDTH = 100


def format_checks(checks: Sequence[Check]) -> str:
    """Format a paragraph per check and the gate's result, without a trailing newline."""
    lines = [
        textwrap.fill(
            ("PASS  " if check.has_passed else "FAIL  ")
            + escape_invisible_characters(check.message),
            _LINE_WIDTH,
            subsequent_indent=" " * len("PASS  "),
            break_on_hyphens=False,
        )
        for check in checks
    ]
    failure_count = sum(not check.has_passed for check in checks)
    result = f"The gate passed all {len(checks)} check(s)."
    if failure_count:
        result = f"The gate failed {failure_count} of {len(checks)} check(s)."
    if undecided_count := sum(not check.is_decided for check in checks):
        result += f" The sample is too small to decide {undecided_count} of them."
    return "\n".join([*lines, "", result])


def format_junit(checks: Sequence[Check]) -> str:
    """Format checks as JUnit XML.

    Args:
        checks: The gate's checks.

    Returns:
        One test case per check. A check that passed with too small a sample is marked as skipped.
    """
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", name="textattack-defenses")
    for check in checks:
        # XML cannot represent control characters or lone surrogates.
        model, name, message = map(
            escape_invisible_characters, (check.model, check.name, check.message)
        )
        case = ElementTree.SubElement(suite, "testcase", classname=model, name=name)
        if not (check.has_passed and check.is_decided):
            tag = "skipped" if check.has_passed else "failure"
            ElementTree.SubElement(case, tag, message=message)
        ElementTree.SubElement(case, "system-out").text = message
    suite.attrib |= {
        "tests": str(len(checks)),
        "failures": str(len(suite.findall("testcase/failure"))),
        "errors": "0",
        "skipped": str(len(suite.findall("testcase/skipped"))),
    }
    ElementTree.indent(root)
    return ElementTree.tostring(root, "utf-8", xml_declaration=True).decode() + "\n"
