from dataclasses import replace

from tests.report.made_up import Report, finished_cell

# Users' scripts read these, as the first release wrote them.
RELEASED_HEADER = (
    "cell,status,task,mechanism,epsilon,epsilon_unit,delta,link,signature,seed,travel_time_s,arrival_rate,"
    "accuracy,aggregation_mse,updates_per_round,downlink_reach,uplink_delivery,uplink_attempt_success,"
    "uplink_latency_s,uplink_bytes,downlink_bytes,setup_bytes,airtime_s,eps_parameter,eps_upload,eps_run,"
    "eps_audit,origin_accuracy,identity_accuracy,attack_chance,origin_shuffled_accuracy,"
    "origin_known_matching_accuracy,origin_known_contacts_accuracy,origin_shadow_accuracy,"
    "origin_shadow_matching_accuracy,origin_shadow_contacts_accuracy,identity_adaptive_accuracy,"
    "identity_shuffled_accuracy,identity_privacy_score,identity_advantage,eps_pair,eps_peer,eps_run_peer,"
    "eps_run_zero_out,eps_run_all_stages,calibrated_mixing,calibrated_sigma,payload_bits,rounds_released,"
    "carries,protocol_bytes,protocol_airtime_s,balanced_accuracy,ensemble_accuracy,time_loss_s,"
    "waiting_time_s,teleported,never_inserted,rejected,non_finite_updates,validation_score,selected,error"
)


def test_the_declarations_give_the_released_columns_and_read_their_sources(tmp_path):
    cell = finished_cell(
        tmp_path,
        {"travel_time_s": 140.0},
        columns={"updates": [3, 4], "carries": [1, 2], "backhaul_bytes": [5, 5], "uplink_bytes": [1, 2]},
        communication={"uplink_bytes": 1.75},
        privacy={"design": {"payload_bits": 9.5}, "calibration": {"sigma": 0.25}},
    )
    [row] = Report(tmp_path, [cell]).summary
    assert ",".join(row) == RELEASED_HEADER
    expected = {
        "travel_time_s": "140",
        "updates_per_round": "3.5",
        "carries": "3",
        "uplink_bytes": "1.75",
        "payload_bits": "9.5",
        "calibrated_sigma": "0.25",
        "eps_run": "inf",
        "accuracy": "",
    }
    assert {name: row[name] for name in expected} == expected


def test_a_later_release_raises_the_runs_epsilon_and_voids_the_bounds_that_leave_it_out(tmp_path):
    privacy = {"eps_upload": 1, "eps_run": 2, "eps_run_peer": 3, "eps_run_all_stages": 6}
    cell = finished_cell(tmp_path, {"accuracy": 0.5}, privacy=privacy)
    assert replace(cell, eps_released=4.0).metrics["eps_run"] == 4
    unknown = replace(cell, eps_released=float("inf")).metrics
    assert unknown["eps_run"] == 6
    assert "eps_upload" not in unknown and "eps_run_peer" not in unknown


def test_the_setting_with_the_best_validation_score_is_selected(tmp_path):
    cells = [
        finished_cell(tmp_path, {"accuracy": 0.9}, settings={"clip": 1}, validation_score=0.4),
        finished_cell(tmp_path, {"accuracy": 0.6}, settings={"clip": 2}, validation_score=0.7),
    ]
    report = Report(tmp_path, cells, select=["mechanism.clip"])
    assert [row["selected"] for row in report.summary] == ["false", "true"]
    assert [row["accuracy"] for row in report.table("overview")] == ["60.0%"]
    assert [row["chosen"] for row in report.table("tuning")] == ["", "yes"]


def test_text_stays_text_in_the_csv_and_the_page(tmp_path):
    cell = finished_cell(tmp_path, {})
    failed = replace(
        cell, status="failed", detail="=<i>1+1", axes={"scenario.destination": "-E1"}, folders={}
    )
    report = Report(tmp_path, [failed])
    [row] = report.summary
    assert (row["scenario.destination"], row["error"]) == ("'-E1", "'=<i>1+1")
    assert "=&lt;i&gt;1+1" in report.html and "<i>" not in report.html
    assert "1 of 1 cells did not end well" in report.html
