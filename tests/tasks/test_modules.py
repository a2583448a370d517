"""A user's own PyTorch module, from planning to its `state_dict`."""

import copy
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from fleetveil.engine.plan import Plan
from fleetveil.errors import InputError
from fleetveil.federation import training
from fleetveil.streams import stream
from fleetveil.tasks.supervised.modules import portable
from fleetveil.tasks.supervised.published import Mnist
from fleetveil.tasks.task import World
from tests.cells import Cell, config_of
from tests.tasks import made_up, modules

pytestmark = pytest.mark.slow
FILE = Path(modules.__file__)
SMALL = ["federation.clients=5", "federation.rounds=3", "task.epochs=2", "task.batch=16"]
OPTIMISERS = {
    "sgd": lambda parameters: torch.optim.SGD(parameters, 0.01, momentum=0.9),
    "adam": lambda parameters: torch.optim.Adam(parameters, 0.01),
    "adamw": lambda parameters: torch.optim.AdamW(parameters, 0.01),
    "rmsprop": lambda parameters: torch.optim.RMSprop(parameters, 0.01),
}


def own(name):
    return f"task.model={FILE}:{name}"


def flat(module):
    return nn.utils.parameters_to_vector(module.parameters())


def plainly_trained(fleet, client, optimiser, mu):
    """Return the client's model after a round of a textbook's training loop."""
    module = copy.deepcopy(fleet.network.module).train()
    start = flat(module).detach()
    steps = OPTIMISERS[optimiser](module.parameters())
    features, labels = map(torch.from_numpy, fleet.local[client])
    rng = stream(0, "local training", client, 1)
    for _ in range(2):
        for rows in torch.from_numpy(rng.permutation(len(labels))).split(16):
            loss = nn.functional.cross_entropy(module(features[rows]), labels[rows])
            steps.zero_grad()
            (loss + mu / 2 * (flat(module) - start).square().sum()).backward()
            steps.step()
    return flat(module).detach().numpy()


def assert_same_update(fleet, client, expected):
    error = np.linalg.norm(fleet.models[client] - expected)
    assert error < 1e-3 * np.linalg.norm(expected - fleet.initial_model)


@pytest.mark.parametrize(("optimiser", "mu"), [*((name, 0) for name in OPTIMISERS), ("sgd", 5)])
def test_clients_trained_together_take_the_steps_of_a_plain_loop(cell, optimiser, mu):
    fedprox = ["strategy=fedprox", f"strategy.mu={mu}"] if mu else []
    fleet = cell(*SMALL, "task.model=mlp", f"task.optimiser={optimiser}", *fedprox).federation.fleet
    assert fleet.abilities.trains_together
    fleet.learn_all(range(5), round_=1)
    for client in range(5):
        assert_same_update(fleet, client, plainly_trained(fleet, client, optimiser, mu))


@pytest.mark.parametrize("name", ["normalised", "convolutional"])
def test_together_and_one_by_one_agree_under_dropout_and_batch_norm(cell, name):
    settings = [*SMALL, own(name), "task.partition=iid", "task.most_rows=43"]
    together = cell(*settings).federation.fleet
    one_by_one = cell(*settings).federation.fleet
    assert together.abilities.trains_together
    losses = together.learn_all(range(5), round_=1)
    assert sorted(losses) == pytest.approx(sorted(one_by_one.learn(client, 1) for client in range(5)), 1e-4)
    for client in range(5):
        assert_same_update(together, client, one_by_one.models[client])


def test_threads_change_no_bit(cell):
    one, two = (cell(*SMALL, own("normalised"), f"task.threads={threads}") for threads in (1, 2))
    assert one.accuracy() == two.accuracy() > 0.6
    np.testing.assert_array_equal(one.federation.groups[0].model, two.federation.groups[0].model)


def test_a_recurrent_module_learns_one_by_one(cell):
    recurrent = cell(*SMALL, own("Recurrent"), "task.optimiser=adam", "task.partition=iid")
    [note] = recurrent.config.task.check(clients=5)
    assert "one by one" in note
    assert recurrent.accuracy() > 0.6


@pytest.mark.parametrize("name", ["normalised", "Recurrent"])
def test_a_killed_training_resumes_bit_for_bit(cell, small_har, monkeypatch, name):
    def kill_after_round_two(history):
        if len(history.rounds) == 2:
            raise KeyboardInterrupt

    settings = [*SMALL, own(name), "mechanism=central_adaptive", "mechanism.epsilon=300"]
    whole = cell(*settings)
    whole.train()
    monkeypatch.setattr(training, "MOST_UNSAVED_S", 0)
    killed = cell(*settings)
    with pytest.raises(KeyboardInterrupt):
        killed.train(kill_after_round_two)
    resumed = Cell(small_har, killed.folder, *settings)
    rounds_run = []
    resumed.train(lambda history: rounds_run.append(len(history.rounds)))
    assert rounds_run == [2, 3]
    np.testing.assert_array_equal(resumed.federation.groups[0].model, whole.federation.groups[0].model)


def test_batch_norms_statistics_are_clipped_and_noised_with_the_weights(cell):
    private = cell(*SMALL, own("normalised"), "mechanism=central", "mechanism.epsilon=1")
    module = modules.normalised(561, 6)
    assert private.config.smallest_group.parameters == len(flat(module)) + 2 * 8
    private.train()
    state = torch.load(private.folder / "module" / "state_dict.pt")
    assert state["1.running_mean"].abs().max() > 3  # Three updates of norm 1 could not move it so far.
    assert state["1.running_var"].min() >= 0
    assert state["1.num_batches_tracked"] == 0


@pytest.mark.parametrize("clients", [[0], [0, 1, 2]])
def test_a_buffer_that_is_assigned_anew_is_sent_too(cell, clients):
    one_step = ["task.epochs=1", "task.most_rows=16", "task.partition=iid"]
    fleet = cell(*SMALL, own("Averaging"), *one_step).federation.fleet
    fleet.learn_all(clients, round_=1)
    expected = 0.5 * fleet.local[0].features.mean(axis=0)
    np.testing.assert_allclose(fleet.network.state_dict(fleet.models[0])["mean"], expected, atol=1e-6)


def test_batch_norm_is_refused_for_clients_with_one_row():
    with pytest.raises(InputError, match=r"Raise task\.most_rows"):
        config_of("task=har", own("normalised"), "task.most_rows=1")


def test_what_a_module_remembers_of_one_client_reaches_no_other(cell):
    settings = [*SMALL, own("Remembering")]
    among_others = cell(*settings).federation.fleet
    alone = cell(*settings).federation.fleet
    among_others.learn_all(range(5), round_=1)
    alone.learn_all([4], round_=1)
    assert_same_update(among_others, 4, alone.models[4])
    assert among_others.network.state_dict(among_others.models[4])["batches"] == 0


def test_the_stored_module_has_the_reported_accuracy(cell):
    trained = cell(*SMALL, own("normalised"))
    accuracy = trained.accuracy()
    test = trained.config.task.fleet_data(World(5, 3, 0, trained.data)).test
    stored = portable._load_pyfunc(trained.folder / "module")
    assert np.mean(stored.predict(test.features).argmax(axis=1) == test.labels) == accuracy > 0.6


def test_the_bundled_cnn_learns_from_raw_images(tmp_path):
    files = made_up.unpacked(made_up.mnist_files(), tmp_path / "mnist")
    task = Mnist(data=str(files), model="cnn", features="raw", partition="iid", epochs=40)
    task.prepare(tmp_path, None)
    fleet = task.open(World(2, 1, 0, tmp_path))
    assert fleet.local[0].features.shape[1] == 12 * 12
    fleet.learn_all([0, 1], round_=1)
    assert fleet.evaluate([fleet.models[0]])["accuracy"] > 0.9


@pytest.mark.parametrize(
    ("override", "message"),
    [
        (own("wrong_input"), r"fails on a batch of shape \(rows, 561\)"),
        (own("wrong_output"), r"returns the shape \(7, 10\).*of shape \(7, 6\)"),
        (own("in_doubles"), "Float and Double"),
        (own("no_arguments"), r"cannot be built as no_arguments\(561, 6\)"),
        (own("no_module"), "must return a torch.nn.Module"),
        (own("normalized"), "Did you mean normalised"),
        ("task.model=absent.py:Net", "absent.py does not exist"),
        (f"task.model={FILE}", "FILE.py:NAME"),
        ("task.model=cnn", "reads images"),
        ("task.optimiser=adam", "need a PyTorch module"),
    ],
)
def test_a_module_that_does_not_fit_is_refused_at_planning(override, message):
    with pytest.raises(InputError, match=message):
        config_of("task=har", override)


@pytest.mark.skipif(torch.cuda.is_available(), reason="This machine has a GPU.")
def test_a_missing_gpu_is_named(cell):
    with pytest.raises(InputError, match="finds no GPU"):
        cell("task.model=mlp", "task.device=cuda")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="This machine has no GPU.")
def test_a_gpu_trains_as_the_cpu_does(cell):
    on_cpu, on_gpu = (
        cell(*SMALL, own("normalised"), f"task.device={device}").federation.fleet
        for device in ("cpu", "cuda")
    )
    on_cpu.learn_all(range(5), round_=1)
    on_gpu.learn_all(range(5), round_=1)
    assert_same_update(on_gpu, 0, on_cpu.models[0])


def test_a_cells_key_follows_the_modules_code_and_not_its_folder(tmp_path):
    def steps(file):
        return set(Plan.make("cell", ["task=har", "link=ideal", f"task.model={file}:normalised"]).steps)

    moved = Path(shutil.copy(FILE, tmp_path))
    assert steps(moved) == steps(FILE)
    moved.write_text(moved.read_text().replace("Dropout(0.3)", "Dropout(0.4)"))
    assert any("train" in step for step in steps(moved) - steps(FILE))
