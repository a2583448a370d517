"""The findings of made-up sweeps whose right conclusions are known."""

from dataclasses import replace

import pytest

from fleetveil.files import write_json
from fleetveil.privacy import caveats
from fleetveil.sections import findings, frontier, ranking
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


def findings_of(all_cells):
    """Return the answer, and the items under it without that on what a routing task's ε leaves out."""
    [section] = findings.findings(sweep_of(all_cells))
    statement = section.blocks[0]
    items = statement.items[statement.emphasised :]
    return " ".join(statement.items[: statement.emphasised]), [
        item for item in items if item != caveats.TRIPS
    ]


def test_the_answer_is_the_strictest_budget_that_keeps_the_utility(cells):
    answer, _ = findings_of(
        cells("none", [100, 100, 100])
        + cells("gaussian", [101, 101, 101], epsilon=8)
        + cells("gaussian", [120, 120, 120], epsilon=3)
        + cells("laplace", [103, 104, 105], epsilon=3)
        + cells("laplace", [106, 106, 106], epsilon=1)
    )
    assert answer.startswith("Use Laplace at ε = 3 per run.")
    assert "104.0 s, against 100.0 s" in answer
    assert "what it leaks is not measured" in answer


def test_nothing_is_recommended_if_every_budget_costs_too_much(cells):
    answer, _ = findings_of(
        cells("none", [100]) + cells("gaussian", [150], epsilon=1) + cells("gaussian", [120], epsilon=3)
    )
    assert answer.startswith("Every budget tried makes travel time more than 5% worse")
    assert "The nearest is Gaussian at ε = 3 per run: 120.0 s" in answer


def test_budgets_in_different_units_are_ordered_by_the_runs_epsilon(cells):
    answer, _ = findings_of(
        cells("none", [100])
        + cells("ldp_fl", [100], epsilon=0.1, unit="parameter", eps_run=900)
        + cells("gaussian", [101], epsilon=8)
    )
    assert answer.startswith("Use Gaussian at ε = 8 per run.")


def test_each_level_names_its_best_setting_and_what_that_costs(cells):
    _, items = findings_of(
        cells("none", [100, 110, 120])
        + cells("gaussian", [111, 120, 129], epsilon=3)
        + cells("laplace", [150, 161, 169], epsilon=3)
        + cells("gaussian", [200, 210, 220], epsilon=1)
    )
    assert items == [
        "Without privacy, travel time is 110.0 s.",
        "At ε = 1 per run, Gaussian gives 210.0 s. That is 100.0 s worse than no privacy.",
        "At ε = 3 per run, Gaussian does best: 120.0 s. "
        "That is 40.0 s better than Laplace and 10.0 s worse than no privacy.",
    ]


@pytest.mark.parametrize(
    ("ours", "theirs", "verdict"),
    [
        ([100, 130, 100], [120, 110, 115], "The seeds cannot tell it from Laplace at 115.0 s."),
        ([100, 101], [200, 201], "Fewer than 3 seeds cannot tell it from Laplace at 200.5 s."),
        ([100, 110], [100, 110], "It ties with Laplace."),
    ],
)
def test_a_gap_that_the_seeds_cannot_show_is_not_claimed(cells, ours, theirs, verdict):
    _, [item] = findings_of(cells("gaussian", ours, epsilon=1) + cells("laplace", theirs, epsilon=1))
    assert item.endswith(verdict)
    assert "better" not in item


def test_a_higher_accuracy_is_better_and_its_gap_is_in_points(tmp_path):
    def seeds(mechanism, accuracy):
        return [
            finished_cell(tmp_path, {"accuracy": accuracy}, task="har", mechanism=mechanism, seed=seed)
            for seed in range(3)
        ]

    answer, [item] = findings_of(seeds("lattice", 0.5) + seeds("clip_noise", 0.9))
    assert "none is recommended" in answer
    assert item.startswith("With no proven ε, ")
    assert "does best: 90.0%. That is 40.0 points better than" in item


def test_a_setting_that_loses_to_a_baseline_is_said_to(cells, tmp_path):
    baselines = {"fastest_path": {"travel_time_s": 90.0}, "sumo_rerouting": {"travel_time_s": 80.0}}
    write_json(tmp_path / "baselines.json", baselines)
    made = cells("gaussian", [99, 100, 101], epsilon=1)
    for cell in made:
        cell.folders["scenario"] = tmp_path
    answer, [baseline, level] = findings_of(made)
    assert "But it does not beat the baseline SUMO's rerouting (80.0 s)." in answer
    assert baseline == "The best baseline without learning is SUMO's rerouting: 80.0 s."
    assert "That is 20.0 s worse than the baseline." in level


def test_a_vacuous_epsilon_is_called_so_beside_its_figure(cells):
    answer, [item] = findings_of(cells("ldp_fl", [100, 101], epsilon=1, unit="parameter", eps_run=14_351))
    assert "Its ε for the whole run, 14,351, is vacuous." in answer
    assert item.endswith("gives 100.5 s. Its ε for the whole run, 14,351, is vacuous.")


def test_a_trip_time_comes_with_the_share_that_arrived(tmp_path):
    cell = finished_cell(tmp_path, {"travel_time_s": 300.0, "arrival_rate": 0.6})
    _, [item] = findings_of([cell])
    assert item == "Without privacy, travel time is 300.0 s with 60.0% arriving."


def test_a_setting_whose_claim_an_audit_refutes_cannot_win(cells):
    [broken] = cells("laplace", [1], epsilon=1)
    privacy = broken.read("privacy") | {"audit": {"violated": True}}
    write_json(broken.folders["cell"] / "privacy.json", privacy)
    answer, [caution, level] = findings_of([*cells("gaussian", [100], epsilon=1), broken])
    assert "Laplace" not in answer
    assert caution == "An audit refutes the privacy claim of Laplace, ε = 1 per run, so it is not ranked."
    assert level == "At ε = 1 per run, Gaussian gives 100.0 s."


def test_a_setting_cannot_win_by_losing_seeds_to_failures(cells):
    survivor, failed = cells("laplace", [1, 1], epsilon=1)
    failed = replace(failed, status="failed", folders={})
    answer, items = findings_of([*cells("gaussian", [100, 110], epsilon=1), survivor, failed])
    assert items[0].startswith("1 of 4 cells failed or are unfinished")
    assert "Gaussian at ε = 1 per run" in answer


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

    report = Report(tmp_path, attacked("none", 0.9) + attacked("<b>*own*", 0.83, epsilon=2))
    sentence = (
        "83% of origins found by the strongest attacker (known origins: contacts only), "
        "against 20% by chance and 21% by its shuffled control."
    )
    assert [row["attack_accuracy"] for row in report.summary] == ["0.9", "0.83"]
    assert report.html.index(sentence) < report.html.index("<table>")
    assert "<b>*own*" not in report.html
    exported = (report.folder / "findings.md").read_text()
    assert sentence in exported
    assert "which no ε covers. The updates alone give 25%, against 25% without privacy." in exported
    assert r"\<b\>\*own\*" in exported
    assert (report.folder / "figures/frontier.pdf").exists()


def test_the_line_of_chance_does_not_stretch_the_frontiers_axis_to_zero(cells):
    scores = {"accuracy": 0.5, "chance": 0.2}
    attacked = {"attack": "origin", "scores": scores}
    sweep = sweep_of(cells("none", [130], **attacked) + cells("gaussian", [520], epsilon=1, **attacked))
    [axes] = frontier.figure(ranking.contests(sweep)).axes
    low, high = axes.get_ylim()
    assert 100 < low < 130
    assert 520 < high < 600


def test_the_frontier_keeps_what_nothing_beats_in_both_ways():
    points = [Point(0.9, 100), Point(0.5, 120), Point(0.6, 130), Point(0.5, 125), Point(0.2, 200)]
    assert undominated(points, higher_is_better=False) == [(0.2, 200), (0.5, 120), (0.9, 100)]
    assert undominated(points, higher_is_better=True) == [(0.2, 200)]
