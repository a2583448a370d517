"""The `fleetveil` command. Each subcommand imports only what it needs."""

import argparse
import os
import socket
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fleetveil import __version__
from fleetveil.errors import FleetveilError, InputError, RunError
from fleetveil.files import strict_json, write_text

if TYPE_CHECKING:
    from fleetveil.experiment.store import Store


def main(argv: Sequence[str] | None = None) -> int:
    parser = _parser()
    arguments, rest = parser.parse_known_args(argv)
    # argparse stops a list of positionals at the first option, but overrides may come after one.
    if any(word.startswith("-") for word in rest) or (rest and "words" not in arguments):
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    if rest:
        arguments.words += rest
    try:
        arguments.command(arguments)
    except FleetveilError as error:
        print(f"fleetveil: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # The reader, such as `head`, has had enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("fleetveil", description="Private federated learning on the road.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    made = {}
    for command in (run, cells, rerun, release, ui):
        made[command] = sub = commands.add_parser(
            command.__name__, help=command.__doc__, description=command.__doc__
        )
        sub.add_argument(
            "--results", type=Path, default=Path("results"), metavar="DIR", help="default: results"
        )
        sub.set_defaults(command=command)
    for command in (run, cells):
        made[command].add_argument(
            "words", nargs="*", metavar="SWEEP | OVERRIDE", help="a sweep's name or file, then key=value ..."
        )
    made[run].add_argument("--cores", "-c", type=_cores, default="all", metavar="N", help="default: all")
    made[run].add_argument(
        "--dry-run", "-n", action="store_true", help="list the work, its time and its disk"
    )
    made[run].add_argument("--profile", metavar="P", help="a Snakemake profile")
    for command in (account, audit):
        sub = commands.add_parser(command.__name__, help=command.__doc__, description=command.__doc__)
        sub.add_argument("words", nargs="*", metavar="SWEEP | OVERRIDE", help="such as mechanism=cpq_lambda")
        sub.add_argument("--parameters", type=_count, metavar="M", help="default: the task's")
        sub.add_argument("--rounds", type=_count, metavar="T", help="default: federation.rounds")
        sub.add_argument("--json", action="store_true", help="an object, or a list of them for a grid")
        sub.set_defaults(command=command)
    for command in (rerun, release):
        made[command].add_argument("cell", metavar="CELL", help="its name, or a unique part of it")
    made[release].add_argument("--round", type=_count, required=True, metavar="T")
    made[release].add_argument(
        "--resolution", type=_count, required=True, metavar="N", help="stages, from the coarsest"
    )
    sub = commands.add_parser("sites", help=sites.__doc__, description=sites.__doc__)
    sub.add_argument("words", nargs="*", metavar="SWEEP | OVERRIDE", help="such as scenario.map=city.osm")
    sub.add_argument("--count", type=_count, default=3, metavar="N", help="sites in all; default: 3")
    sub.add_argument("--keep", action="store_true", help="start from those of scenario.rsus")
    sub.set_defaults(command=sites)
    sub = commands.add_parser("init", help=init.__doc__, description=init.__doc__)
    sub.add_argument("folder", type=Path, metavar="DIR")
    sub.set_defaults(command=init)
    made[ui].add_argument("--port", type=int, default=5000, help="default: 5000")
    return parser


def _cores(text: str) -> int:
    return len(os.sched_getaffinity(0)) if text == "all" else _count(text)


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError("give a whole number from 1 up")
    return int(text)


def _store(arguments: argparse.Namespace) -> "Store":
    from fleetveil.experiment.store import Store

    return Store(arguments.results.expanduser().absolute())


def _sweep_and_overrides(words: list[str], usual: str = "demo") -> tuple[str, list[str]]:
    named = bool(words) and ("=" not in words[0] or Path(words[0]).is_file())
    return (words[0], words[1:]) if named else (usual, words)


def run(arguments: argparse.Namespace) -> None:
    """Run a sweep, by name or YAML path. The default is `demo`; `cell` is the sweep with no axes."""
    from fleetveil.experiment import estimate
    from fleetveil.experiment.plan import Plan, check_tools
    from fleetveil.experiment.schema import BUNDLED
    from fleetveil.experiment.workflow import Run

    plan, store = Plan.make(*_sweep_and_overrides(arguments.words)), _store(arguments)
    for note in plan.notes:
        print(note)
    pending = plan.to_run(store)
    check_tools(list(pending.values()))
    if arguments.dry_run:
        for step in pending.values():
            if step.stage == "cell":
                print(step.name)
        print(estimate.describe(plan, store, arguments.cores))
        return
    work = Run(plan, store)
    if work.is_up_to_date():
        print(f"{plan.name}: nothing to do, all {len(plan.cells)} cells are up to date.")
        work.succeed()
        return
    with store.running():  # Refuses now, and not after Snakemake has started.
        work.check()
        plan.save(store.root / work.plan_file)
    options = ["--snakefile", str(BUNDLED / "Snakefile"), "--directory", str(store.root)]
    options += ["--workflow-profile", str(BUNDLED / "workflow" / "profiles" / "default")]
    options += ["--quiet", "all"]  # The jobs report their own progress and errors.
    if profile := arguments.profile:
        known = [
            path for path in (Path(profile), BUNDLED / "workflow" / "profiles" / profile) if path.is_dir()
        ]
        options += ["--profile", str(known[0].absolute()) if known else profile]
    _become("snakemake", *options, "--cores", str(arguments.cores), "--config", f"plan={work.plan_file}")


def cells(arguments: argparse.Namespace) -> None:
    """List each cell with its state and progress: of one sweep, or of all that have been run."""
    from fleetveil.experiment.plan import Plan
    from fleetveil.experiment.status import status

    store, (sweep, overrides) = _store(arguments), _sweep_and_overrides(arguments.words)
    started = sorted(store.root.glob("sweeps/*/plan.json"))
    if arguments.words:
        started = [path for path in started if path.parent.name == Path(sweep).stem and not overrides]
    for plan in [Plan.load(path) for path in started] or [Plan.make(sweep, overrides)]:
        print(f"{plan.name}:")
        width = max(len(cell.name) for cell in plan.cells)
        for cell in plan.cells:
            now = status(plan, store, cell)
            axes = " ".join(f"{key}={value}" for key, value in cell.axes.items() if value is not None)
            print(f"  {cell.name:{width}}  {now.state:11}  {now.detail:13}  {axes}".rstrip())


def rerun(arguments: argparse.Namespace) -> None:
    """Recompute one cell and what depends on it, and nothing else."""
    from fleetveil.experiment.rerun import rerun as recompute

    recompute(_store(arguments), arguments.cell)


def release(arguments: argparse.Namespace) -> None:
    """Open a finer resolution of a round's sealed aggregate, and charge the cell's ledger."""
    from fleetveil.experiment.release import release as open_stages

    for line in open_stages(_store(arguments), arguments.cell, arguments.round, arguments.resolution):
        print(line)


def sites(arguments: argparse.Namespace) -> None:
    """Suggest junctions for roadside units, from simulated trips of the fleet."""
    from fleetveil.experiment.sites import suggest

    for line in suggest(*_sweep_and_overrides(arguments.words, "cell"), arguments.count, arguments.keep):
        print(line)


def init(arguments: argparse.Namespace) -> None:
    """Write a study to start from: a sweep, and a mechanism of its own."""
    from fleetveil.experiment.schema import BUNDLED

    folder, sources = arguments.folder.expanduser(), sorted((BUNDLED / "conf" / "study").glob("*.*"))
    if taken := [source.name for source in sources if (folder / source.name).exists()]:
        raise InputError(f"{folder} already has {', '.join(taken)}. Name another folder.")
    try:
        for source in sources:
            write_text(folder / source.name, source.read_text(encoding="utf-8"))
    except OSError as error:
        raise InputError(f"{folder} cannot be written: {error.strerror}. Name another folder.") from None
    print(
        f"Wrote {' and '.join(source.name for source in sources)}. In {folder}, run: fleetveil run study.yaml"
    )


def ui(arguments: argparse.Namespace) -> None:
    """Serve MLflow's dashboard on loopback."""
    from fleetveil.experiment.publish import export_to_mlflow
    from fleetveil.report.databases import local_uri

    store, port = _store(arguments), arguments.port
    if not any(store.root.glob("cells/*/manifest.json")):
        raise InputError(
            f"{store.root} has no finished cell. Run a sweep, or name the folder with --results."
        )
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except (OSError, OverflowError) as error:
        raise InputError(f"Port {port} cannot be used ({error}). Choose another with --port.") from None
    export_to_mlflow(store)
    print(f"MLflow will be at http://127.0.0.1:{port} in a moment, under Model training. Ctrl-C stops it.")
    os.environ["MLFLOW_SERVER_ENABLE_JOB_EXECUTION"] = "false"
    os.environ.pop("MLFLOW_TRACKING_URI", None)
    os.chdir(store.root)
    where = ["--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    _become("mlflow", "server", "--backend-store-uri", local_uri(store.root), *where)


def account(arguments: argparse.Namespace) -> None:
    """Print a mechanism's proven privacy, with no training."""
    from fleetveil.experiment import inquiry

    answers = inquiry.account(arguments.words, arguments.parameters, arguments.rounds)
    _print_answers(answers, inquiry.account_in_words, arguments.json)


def audit(arguments: argparse.Namespace) -> None:
    """Measure a lower bound on ε with the real encoder, beside the proven one."""
    from fleetveil.experiment import inquiry

    answers = inquiry.run_audit(arguments.words, arguments.parameters, arguments.rounds)
    _print_answers(answers, inquiry.audit_in_words, arguments.json)
    if any(answer["violated"] for answer in answers):
        raise RunError("The audit found more privacy loss than the mechanism claims.")


def _print_answers(answers: list[Any], in_words: Callable[[Any], Iterable[str]], as_json: bool) -> None:
    if as_json:
        print(strict_json(answers if len(answers) > 1 else answers[0]))
    else:
        print("\n\n".join("\n".join(in_words(answer)) for answer in answers))


def _become(module: str, *arguments: str) -> None:
    """Replaces this process, so that signals and the exit status are the program's own."""
    sys.stdout.flush()
    os.execv(sys.executable, [sys.executable, "-m", module, *arguments])
