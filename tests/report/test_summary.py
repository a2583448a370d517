import csv

from fleetveil.experiment.plan import Plan
from fleetveil.report import page, summary
from fleetveil.report.results import CellResult, SweepResult


def test_text_stays_text_in_the_csv_and_the_page(tmp_path):
    plan = Plan.make("cell", ["scenario.destination=E15,-E1"])
    cells = [CellResult(cell.name, "failed", "=<i>1+1", cell.config, cell.axes, {}) for cell in plan.cells]
    sweep = SweepResult("<b>", "", plan.axes, cells)
    summary.write(sweep, tmp_path / "summary.csv")
    page.write(sweep, tmp_path)
    rows = list(csv.DictReader((tmp_path / "summary.csv").read_text().splitlines()))
    assert [(row["scenario.destination"], row["error"]) for row in rows] == [
        ("E15", "'=<i>1+1"),
        ("'-E1", "'=<i>1+1"),
    ]
    html = (tmp_path / "report.html").read_text()
    assert "<b>" not in html and "<i>" not in html and "2 of 2 cells did not end well" in html
