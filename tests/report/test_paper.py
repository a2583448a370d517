"""`paper.tex` compiles with a real pdflatex, whatever a user wrote."""

import re
import shutil
import subprocess
from dataclasses import replace

import pytest

from fleetveil.metric import Metric
from fleetveil.report import export, latex, page, paper
from fleetveil.report.blocks import Entry, Section, Table
from fleetveil.report.results import SweepResult
from tests.report.made_up import finished_cell, sweep_of

needs_pdflatex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed.")
AWKWARD = "[*] Привет 交通 🚗 50% \\input{absent} $x^^41_&#~ } é ą λ Λ \x07\n\n\\end{document}"


def compile_paper(folder):
    """Return pdflatex's log. The second run resolves the references."""
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "paper.tex"]
    for _ in range(2):
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
        assert done.returncode == 0, done.stdout[-2000:]
    log = (folder / "paper.log").read_text(errors="replace")
    assert not re.findall("Overfull.*|.*too large.*|.*undefined.*|Missing character.*|.*multiply.*", log)
    return log


@pytest.mark.parametrize(
    ("text", "source"),
    [
        ("CPQ-λ, 3.2 × 10⁻⁴", r"CPQ-$\lambda$, 3.2 $\times$ 10$^{-4}$"),
        (r"5% \input{x}", r"5\% \textbackslash{}input\{x\}"),
        ("Köln", r"K\"{o}ln"),
        ("Да 🚗", "{[}U+0414 U+0430{]} {[}U+1F697{]}"),
    ],
)
def test_text_stays_text(text, source):
    assert latex.escaped(text) == source


@needs_pdflatex
@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Glyph")
def test_the_paper_has_every_table_and_figure_and_compiles(tmp_path):
    declared = [Metric("score", AWKWARD, AWKWARD, better="higher", note=AWKWARD)]
    cells = []
    for epsilon in (1.0, 2.0):
        for seed in (0, 1, 2):
            details = {"task": "own", "mechanism": "own", "settings": {"epsilon": epsilon}, "seed": seed}
            cell = finished_cell(tmp_path, {"score": epsilon * seed}, declared=declared, **details)
            cells.append(replace(cell, declared_mechanism_name=AWKWARD))
    folder = tmp_path / "sweep"
    page.write(replace(sweep_of(cells), name=AWKWARD, description=AWKWARD), folder)
    log = compile_paper(folder).replace("\n", "")
    source = (folder / "paper.tex").read_text()
    assert "Findings" in source and "methods.tex" in log
    figures = [path.stem for path in folder.glob("figures/*.pdf")]
    assert len(figures) >= 2
    assert all(f"figures/{name}.pdf" in log and rf"\label{{fig:{name}}}" in source for name in figures)
    labelled = set(re.findall(r"\\label{tab:(\w+)}", source))
    assert {"overview", "budgets"} <= labelled == {path.stem for path in folder.glob("tables/*.tex")}


@needs_pdflatex
def test_a_long_and_wide_table_is_set_in_parts_that_hold_every_entry(tmp_path):
    heads = ["", *(f"metric {column}" for column in range(24))]
    rows = [
        [f"row {row}", *(Entry(f"{row}.{column:02}", "100.0 to 200.0") for column in range(24))]
        for row in range(60)
    ]
    table = Table("large", heads, rows)
    export.write_table(tmp_path, table)
    paper.write(SweepResult("large", "", [], []), [Section(1, "Large", [table])], "", tmp_path)
    compile_paper(tmp_path)
    source = (tmp_path / "paper.tex").read_text()
    assert len(set(re.findall(r"}(\d+\.\d\d) \\\\", source))) == 60 * 24
    assert "Part 9 of 9" in source
