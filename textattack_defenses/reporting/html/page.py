"""The HTML page, whose content security policy blocks every external resource."""

import base64
import hashlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial

from jinja2.utils import htmlsafe_json_dumps
from markupsafe import Markup

from textattack_defenses import __version__
from textattack_defenses.evaluation.results.records import BARE_VICTIM, Record
from textattack_defenses.evaluation.results.report import Row
from textattack_defenses.reporting.curves import plot_accuracy_against_passes
from textattack_defenses.reporting.html.assets import bundle_script, bundle_stylesheet
from textattack_defenses.reporting.html.examples import serialize_examples
from textattack_defenses.reporting.html.links import build_row_links
from textattack_defenses.reporting.plots.roc import plot_roc
from textattack_defenses.reporting.runs import AUDIT_STAGE, Run, get_display_rank, get_stage
from textattack_defenses.reporting.tables.builders import build_overview_tables, build_run_tables
from textattack_defenses.reporting.tables.formatting import format_interval, format_percent
from textattack_defenses.reporting.tables.run_metadata import describe_config, summarize_config
from textattack_defenses.reporting.templating import render_template
from textattack_defenses.text.pairs import format_excerpt

type _PlotFunction = Callable[[dict[str, list[Record]], str, Sequence[str]], str]


def format_page(runs: Sequence[Run], title: str) -> str:
    """Format runs as a self-contained HTML page.

    Args:
        runs: The runs to report.
        title: The title and top-level heading.

    Returns:
        An HTML document with inline styles, script, plots and examples.
    """
    script = bundle_script()
    # A defense has the same color in the plots of all runs.
    color_order = [defense for run in runs for defense in run.defenses]
    page = render_template(
        "page.html",
        title=title,
        runs=runs,
        bare_victim=BARE_VICTIM,
        version=__version__,
        overviews=build_overview_tables(runs) if len(runs) > 1 else [],
        sections=[_build_section(run, color_order) for run in runs],
        examples_json=htmlsafe_json_dumps(serialize_examples(runs), separators=(",", ":")),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        stylesheet=bundle_stylesheet(),
        build_row_links=partial(build_row_links, includes_run=len(runs) > 1),
        format_excerpt=format_excerpt,
        format_percent=format_percent,
        format_interval=format_interval,
        get_stage=get_stage,
    )
    return f"{page}\n"


def _build_section(run: Run, color_order: Sequence[str]) -> dict[str, object]:
    cost_rows = [row for row in run.report.rows if row.victim_passes is not None]
    # A static attack has the same cost against every defense, so SAE is only the fallback.
    cost_rows = [row for row in cost_rows if row.setting == "tae"] or cost_rows
    roc_rows = [row for row in run.report.rows if row.auroc is not None]
    plot_cost = partial(plot_accuracy_against_passes, metric_name=run.metric_name.title())
    return {
        "run": run,
        "config_summary": summarize_config(run),
        "config_groups": describe_config(run),
        "tables": {table.key: table for table in build_run_tables(run)},
        "stages": set(map(get_stage, run.report.rows)),
        "attacker_knowledge": set(map(run.get_attacker_knowledge, run.defenses)),
        "cost_plots": _render_plots(run, cost_rows, plot_cost, color_order),
        "roc_plots": _render_plots(run, roc_rows, plot_roc, color_order),
    }


def _render_plots(
    run: Run, rows: Sequence[Row], render_plot: _PlotFunction, color_order: Sequence[str]
) -> list[Markup]:
    """Render one plot per attack and stage, with a line per defense and the audit first."""
    panels: dict[str, dict[str, list[Record]]] = defaultdict(dict)
    for row in sorted(rows, key=get_display_rank):
        stage = get_stage(row)
        title = "Audit: the worst case" if stage == AUDIT_STAGE else f"{stage}: {row.attack}"
        if len(run.threat_models) > 1 or run.has_evasion_audit:
            title += f" [{run.worst_cases.get(row.attack, row.threat_model)}]"
        panels[title][row.defense] = run.records_by_cell[row.cell]
    return [Markup(render_plot(cells, title, color_order)) for title, cells in panels.items()]
