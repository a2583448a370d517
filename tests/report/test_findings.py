"""The findings of made-up sweeps whose right conclusions are known."""

from dataclasses import replace

import pytest

from fleetveil.files import write_json
from fleetveil.privacy import caveats
from fleetveil.sections import findings
from fleetveil.sections.frontier import Point, undominated
from tests.report.made_up import Report, finished_cell, sweep_of


@pytest.fixture
def cells(tmp_path):
    """Returns a cell for each seed's travel time."""

    def make(mechanism, times_s, epsilon=None, unit="run", eps_run=None, **others):
        settings = {} if epsilon is None else {"epsilon": epsilon, "unit": unit}
        privacy = {"eps_run": eps_run or epsilon or "inf"}
        made = []
        for seed, time_s in enumerate(times_s):
            utility = {"travel_time_s": time_s}
            cell = finished_cell(
                tmp_path,
                utility,
                mechanism=mechanism,
                settings=settings,
                seed=seed,
                privacy=privacy,
                **others,
            )
            cell.axes.pop("mechanism.unit", None)
            made.append(cell)
        return made

    return make


def items(all_cells):
    """Return the findings without the last, on what a routing task's ε leaves out."""
    [section] = findings.findings(sweep_of(all_cells))
    return [item for item in section.blocks[0].items if item != caveats.TRIPS]


def test_each_level_names_its_best_setting_and_what_that_costs(cells):
    found = items(
        cells("none", [100, 110, 120])
        + cells("gaussian", [111, 120, 129], epsilon=3)
        + cells("laplace", [150, 161, 169], epsilon=3)
        + cells("gaussian", [200, 210, 220], epsilon=1)
    )
    assert found[0] == "Without privacy, travel time is 110.0 s."
    assert found[1].startswith("At ε = 1 per run, gaussian ε=1 unit=run gives 210.0 s. It is 100.0 s worse")
    # The differences are 11, 10 and 9 s, and t = 4.303 for two degrees of freedom.
    assert found[2] == (
        "At ε = 3 per run, gaussian ε=3 unit=run does best, at 120.0 s. "
        "It is 10.0 s worse than no privacy (95% interval: 7.5 s to 12.5 s). "
        "It is 40.0 s better than laplace ε=3 unit=run (95% interval: 37.5 s to 42.5 s)."
    )


@pytest.mark.parametrize(
    ("ours", "theirs", "verdict"),
    [
        ([100, 130, 100], [120, 110, 115], "5.0 s better than laplace ε=1 unit=run, but 3 seeds cannot tell"),
        ([100], [200], "but one seed cannot tell"),
        ([100, 110], [100, 110], "It ties with laplace"),
    ],
)
def test_a_gap_that_the_seeds_cannot_show_is_not_claimed(cells, ours, theirs, verdict):
    [item] = items(cells("gaussian", ours, epsilon=1) + cells("laplace", theirs, epsilon=1))
    assert verdict in item
    assert "interval" not in item


def test_a_higher_accuracy_is_better_and_its_gap_is_in_points(tmp_path):
    def cell(mechanism, accuracy):
        return finished_cell(tmp_path, {"accuracy": accuracy}, task="har", mechanism=mechanism)

    [item] = items([cell("lattice", 0.5), cell("clip_noise", 0.9)])
    assert item.startswith("With no proven ε, clip_noise does best, at 90.0%. It is 40.0 points better than")


def test_a_setting_that_loses_to_a_baseline_is_said_to(cells, tmp_path):
    baselines = {"fastest_path": {"travel_time_s": 90.0}, "sumo_rerouting": {"travel_time_s": 80.0}}
    write_json(tmp_path / "baselines.json", baselines)
    made = cells("gaussian", [99, 100, 101], epsilon=1)
    for cell in made:
        cell.folders["scenario"] = tmp_path
    baseline, level = items(made)
    assert baseline == "Without learning, the best baseline is SUMO's rerouting, at 80.0 s."
    assert "It is 20.0 s worse than the best baseline (95% interval: 17.5 s to 22.5 s)." in level


def test_a_vacuous_epsilon_is_called_so_beside_its_figure(cells):
    [item] = items(cells("ldp_fl", [100, 101], epsilon=1, unit="parameter", eps_run=14_351))
    assert item.endswith("gives 100.5 s. Its ε for the whole run is 14,351, which is vacuous.")


def test_a_setting_whose_claim_an_audit_refutes_cannot_win(cells):
    [broken] = cells("laplace", [1], epsilon=1)
    privacy = broken.read("privacy") | {"audit": {"violated": True}}
    write_json(broken.folders["cell"] / "privacy.json", privacy)
    caution, level = items([*cells("gaussian", [100], epsilon=1), broken])
    assert caution == "An audit refutes the privacy claim of laplace ε=1 unit=run, so it is not ranked."
    assert level == "At ε = 1 per run, gaussian ε=1 unit=run gives 100.0 s."


def test_failed_cells_are_counted_and_cannot_win(cells):
    [failed] = cells("laplace", [1], epsilon=1)
    found = items([*cells("gaussian", [100, 110], epsilon=1), replace(failed, status="failed", folders={})])
    assert found[0].startswith("1 of 3 cells failed or are unfinished")
    assert "laplace" not in found[1]


def test_the_report_opens_with_the_strongest_attacker_and_exports_its_findings(cells, tmp_path):
    def attacked(mechanism, contacts, **others):
        attackers = {
            "known": {"accuracy": 0.25, "shuffled_accuracy": 0.2},
            "known_contacts": {"accuracy": contacts, "shuffled_accuracy": 0.21},
        }
        for scores in attackers.values():
            scores["accuracy_by_rounds"] = {2: scores["accuracy"]}
        scores = {"accuracy": 0.25, "chance": 0.2, "attackers": attackers}
        return cells(mechanism, [100], attack="origin", scores=scores, **others)

    report = Report(tmp_path, attacked("none", 0.9) + attacked("<b>*own*", 0.83))
    sentence = "(known origins: contacts only) reaches 83% in origins found, where chance gets 20%"
    assert [row["attack_accuracy"] for row in report.summary] == ["0.9", "0.83"]
    assert report.html.index(sentence) < report.html.index("<table>")
    assert "<b>*own*" not in report.html
    exported = (report.folder / "findings.md").read_text()
    assert f"{sentence}, and its control 21%." in exported
    assert r"\<b\>\*own\*" in exported
    assert (report.folder / "figures/frontier.pdf").exists()


def test_the_frontier_keeps_what_nothing_beats_in_both_ways():
    points = [Point(0.9, 100), Point(0.5, 120), Point(0.6, 130), Point(0.5, 125), Point(0.2, 200)]
    assert undominated(points, higher_is_better=False) == [(0.2, 200), (0.5, 120), (0.9, 100)]
    assert undominated(points, higher_is_better=True) == [(0.2, 200)]
