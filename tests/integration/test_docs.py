"""The documentation's examples run, its links resolve and its API reference is complete."""

import importlib.util
import inspect
import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import pytest
import yaml
from textattack.commands import textattack_cli

import textattack_defenses as td
from tests.support import toys
from textattack_defenses.attacks import parts
from textattack_defenses.cli.main import build_parser, main
from textattack_defenses.data.presets import SAMPLE_VICTIM
from textattack_defenses.reporting import curves

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(DOCS.rglob("*.md"))]
# The code blocks of the released documentation, which must keep working.
RELEASED_PAGES = sorted(ROOT.glob("tests/stored/docs-*/*.md"))
# These need a cluster, a pipe, a new environment or the full data, and have their own tests.
UNEXECUTED_COMMAND = re.compile(
    r"pip |pytest|\.ci/run|ray |tail |.*--ray |.* setup$|.*DATA/|textattack-defenses serve "
)
GATE_OPTION = re.compile("--fail-under|--max-regression")
CODE_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)

pytestmark = pytest.mark.filterwarnings("ignore::textattack_defenses.ResultWarning")


def read_code_blocks(page, language):
    return [code for tag, code in CODE_BLOCK.findall(page.read_text("utf-8")) if tag == language]


def read_prose(page):
    return CODE_BLOCK.sub("", page.read_text("utf-8"))


def read_commands(page):
    script = "".join(read_code_blocks(page, "sh")).replace("\\\n", " ").replace(" && ", "\n")
    return [line.partition(" #")[0].strip() for line in script.splitlines() if line.strip()]


def read_links(page):
    """Return the path and the anchor of each relative link."""
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", read_prose(page))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in links]


def read_anchors(page):
    headings = re.findall(r"^#+ (.*)", read_prose(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def get_public_names(module):
    """Return `__all__`, or else the public functions that `module` defines."""
    return getattr(module, "__all__", None) or [
        name
        for name, function in inspect.getmembers(module, inspect.isfunction)
        if function.__module__ == module.__name__ and not name.startswith("_")
    ]


def parametrize_pages(predicate=None, candidates=(*PAGES, *RELEASED_PAGES)):
    pages = list(filter(predicate, candidates))
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


@pytest.fixture(scope="module")
def finished_run(files, tmp_path_factory):
    path = tmp_path_factory.mktemp("docs") / "run"
    td.evaluate(files / "model.py", toys.TEST, defenses=[], examples=4, out=path, progress=False)
    return path


@pytest.fixture
def workspace(files, finished_run):
    for name, source in {"train": "train", "dev": "test", "texts": "test"}.items():
        shutil.copy(files / f"{source}.csv", f"{name}.csv")
    for name in ("RUN", "RUN1", "RUN2"):
        shutil.copytree(finished_run, name)
    shutil.copy(next(finished_run.glob("logs/*sae.csv")), "log.csv")
    shutil.copytree(ROOT / "recipes", "recipes")


@pytest.fixture
def run_examples(workspace, victim, tiny_model):
    """Return a function that executes a page's Python blocks and returns their namespace."""

    def run_page(page):
        namespace = {"__name__": __name__, "td": td, "victim": victim}
        namespace |= {"train": td.load_examples("train.csv"), "test": td.load_examples("dev.csv")}
        namespace["defense"] = td.RSV(victim, seed=0)
        for block in read_code_blocks(page, "python"):
            exec(block.replace(SAMPLE_VICTIM, str(tiny_model())), namespace)
        return namespace

    return run_page


@parametrize_pages(
    lambda page: page.parent.name != "extending" and read_code_blocks(page, "python")
)
@pytest.mark.slow
def test_python_examples_run(page, run_examples):
    run_examples(page)


@pytest.mark.slow
def test_defense_guide_audits_voter_and_reloads_detector(run_examples):
    namespace = run_examples(DOCS / "extending/defenses.md")
    assert namespace["report"].row("Blank", "worst-case", "tae").examples == 3
    texts = namespace["test"].texts
    assert namespace["loaded"].inspect(texts) == namespace["detector"].inspect(texts)


@pytest.mark.slow
def test_attack_guide_applies_criterion_and_perturbation_set(run_examples):
    namespace = run_examples(DOCS / "extending/attacks.md")
    # Two of the four examples are in the target class. In the others, a doubled letter removes the
    # only weighted word, which leaves the toy model's positive bias.
    row = namespace["report"].row("none", "worst-case", "tae")
    assert (row.excluded, row.accuracy_fresh) == (2, 0)
    assert row.threat_model == "DoubledLetters, TargetClass(target=1)"
    greedy_row = namespace["greedy_report"].row("rsv", "greedy", "tae")
    assert (greedy_row.errors, greedy_row.violations) == (0, 0)


@pytest.mark.slow
def test_victim_guide_scores_each_sample_once(run_examples):
    namespace = run_examples(DOCS / "extending/victims.md")
    lexicon, samples = namespace["lexicon"], namespace["samples"]
    assert lexicon.logits(["a good film, an awful cast"]).tolist() == [[0, -1]]
    assert len(samples) == 3
    assert namespace["context"].pass_counter[lexicon] == len(set(samples))


@parametrize_pages(read_commands)
@pytest.mark.slow
def test_commands_run(page, workspace, files, tiny_model, monkeypatch):
    replacements = {"MODEL": files / "model.py", "FacebookAI/roberta-base": tiny_model()}
    limits = ["--examples", "2", "--query-budget", "12", "--workers", "1"]
    extra_options = {"evaluate": limits, "audit": limits, "train": ["--vectors", str(tiny_model())]}
    monkeypatch.setattr("textattack_defenses.cli.evaluate.SAMPLE_VICTIM", str(tiny_model()))
    for line in read_commands(page):
        program, *arguments = (str(replacements.get(word, word)) for word in shlex.split(line))
        if program == "python":
            assert importlib.util.find_spec(arguments[1]), line
        elif UNEXECUTED_COMMAND.match(line):
            if program == "textattack-defenses":
                build_parser().parse_args(arguments)
        elif program == "textattack":
            monkeypatch.setattr(sys, "argv", [program, *arguments, "--num-examples", "2"])
            textattack_cli.main()
        else:
            assert program == "textattack-defenses", line
            # The stand-in models need not meet the limits of a documented gate.
            expected_statuses = (0, 3) if GATE_OPTION.search(line) else (0,)
            assert main([*arguments, *extra_options.get(arguments[0], [])]) in expected_statuses, (
                line
            )


def test_workflow_file_runs_valid_commands():
    [workflow] = read_code_blocks(DOCS / "guides/gating.md", "yaml")
    [job] = yaml.safe_load(workflow)["jobs"].values()
    commands = [shlex.split(step.get("run", "")) for step in job["steps"]]
    audit, gate = (
        build_parser().parse_args(command[1:])
        for command in commands
        if command[:1] == ["textattack-defenses"]
    )
    assert gate.runs == [str(audit.out)]
    assert str(gate.junit_xml) in job["steps"][-1]["with"]["path"]


@parametrize_pages(lambda page: "<!-- /compare -->" in page.read_text("utf-8"), PAGES)
def test_generated_tables_are_up_to_date(page):
    render_page = runpy.run_path(ROOT / "scripts/update_docs_tables.py")["render_page"]
    assert render_page(page) == page.read_text("utf-8")


@parametrize_pages(candidates=PAGES)
def test_relative_links_and_anchors_resolve(page):
    for path, anchor in read_links(page):
        assert path.exists(), path
        assert not anchor or anchor in read_anchors(path), f"{path}#{anchor}"


def test_readme_links_to_every_page():
    readme, *other_pages = PAGES
    assert set(other_pages) - {path for path, _ in read_links(readme)} == set()


@pytest.mark.parametrize("name", ["CONTRIBUTING.md", "docs/architecture.md"])
def test_source_paths_exist(name):
    paths = re.findall(r"`([\w./-]+(?:/|\.py))`", read_prose(ROOT / name))
    package = ROOT / "textattack_defenses"
    assert [
        path for path in paths if not ((ROOT / path).exists() or (package / path).exists())
    ] == []


@pytest.mark.parametrize("module", [td, parts, curves], ids=lambda m: m.__name__)
def test_api_reference_lists_every_public_name(module):
    sections = read_prose(DOCS / "reference/api.md").split("\n## ")
    [section] = [section for section in sections if section.startswith(f"`{module.__name__}`")]
    assert set(get_public_names(module)) - set(re.findall(r"`(\w+)[`(]", section)) == set()
