"""What a client remembers of one Flower run. Each message starts a new process, so it lies in the context."""

import json
from dataclasses import asdict, dataclass
from typing import Any

from flwr.app import ConfigRecord, Context

from fleetveil.errors import InputError
from fleetveil.flower.terms import Terms


@dataclass
class Ledger:
    plan: str  # The `Terms.text` of the run's first upload.
    parameters: int
    round: int  # The last that was answered.
    uploads: int  # Failed ones count too.
    calibration: dict[str, Any]  # The mechanism's calibrated fields.
    state: dict[str, str]  # The mechanism's own, as `Party.dump_state` gives it.

    @classmethod
    def load(cls, context: Context, terms: Terms, parameters: int) -> "Ledger":
        """Return the run's ledger, or a new one before its first upload."""
        stored = context.state.config_records.get(_record_name(context))
        if stored is None:
            calibration = terms.calibration(parameters)
            return cls(terms.text, parameters, round=0, uploads=0, calibration=calibration, state={})
        return cls(**json.loads(str(stored["ledger"])))

    def save(self, context: Context) -> None:
        context.state[_record_name(context)] = ConfigRecord({"ledger": json.dumps(asdict(self))})

    def charge(self, terms: Terms, round_: int, parameters: int) -> None:
        """Count an upload, or raise `InputError` if it would break a bound."""
        terms.require_same(self.plan, "This client's first upload of the run")
        if parameters != self.parameters:
            raise InputError(
                f"The model has {parameters} parameters, and had {self.parameters} earlier in this run. "
                "The bounds are for one size, so start another run."
            )
        if terms.is_correlated and round_ <= self.round:
            raise InputError(
                f"Round {round_} is not later than round {self.round}, which this client has answered. "
                "Shared thresholds must not be used twice, so number the rounds upwards or start another run."
            )
        if terms.has_run_budget and self.uploads >= (terms.rounds or 0):
            raise InputError(
                f"This client's budget is spent: it was calibrated for {terms.rounds} uploads. "
                "For a longer run, raise the plan's rounds."
            )
        self.round = round_
        self.uploads += 1


def _record_name(context: Context) -> str:
    return f"fleetveil.run.{context.run_id}"  # Flower hands one state on to the later runs of a series.
