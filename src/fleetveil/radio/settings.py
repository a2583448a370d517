"""The settings that the `ns3` and `replay` links share."""

from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from fleetveil.radio.link import Link
from fleetveil.registry import KeyValues, Neutral

# Fading lifts a frame this far above its mean power about once in 4,000 times (Nakagami m = 0.75),
# so a vehicle whose mean is that far under the preamble threshold never makes contact.
_FADING_MARGIN_DB = 10
_USUAL_CCA_THRESHOLD_DBM = -85.0
_USUAL_SENSITIVITY_DBM = -104.0
_USUAL_SENSITIVITY_IN_20_MHZ_DBM = -101.0  # As ns-3 and CPQ Appendix G state it.


def with_restated_sensitivity(link: dict[str, Any]) -> dict[str, Any] | None:
    """Return a stored link's settings as they read for 10 MHz, if they may hold the default for 20 MHz."""
    if link.get("sensitivity_dbm") != _USUAL_SENSITIVITY_IN_20_MHZ_DBM:
        return None
    return link | {"sensitivity_dbm": _USUAL_SENSITIVITY_DBM}


class Radio(Link):
    """An 802.11p link. The channel's defaults are those of CPQ Appendix G, and the transport's are ours."""

    revision = 1  # Both links share the protocol's code, so a change to it raises `ns3`'s own too.
    needs_positions = True

    tx_power_dbm: float = Field(default=20.0, ge=-10, le=50)
    """Transmit power of every radio."""
    path_loss_exponent: float = Field(default=2.7, ge=1.5, le=6)
    """Exponent of the log-distance path loss. Nakagami fading comes on top of that loss."""
    reference_loss_db: float = Field(default=46.68, ge=0)
    """Path loss at a distance of 1 m."""
    noise_figure_db: float = Field(default=7.0, ge=0)
    """Noise figure of every receiver."""
    cca_threshold_dbm: float = _USUAL_CCA_THRESHOLD_DBM
    """Received power at which the channel counts as busy. A frame that is detected makes it busy anyway,
    so to ignore stronger frames raise `preamble_threshold_dbm` too."""
    preamble_threshold_dbm: float = -82.0
    """Least power at which a frame is detected."""
    sensitivity_dbm: float = _USUAL_SENSITIVITY_DBM
    """Received power below which a signal is ignored, even as interference. The default is what ns-3 makes
    of CPQ's -101 dBm on a 10 MHz channel."""
    beacon_bytes: int = Field(default=100, ge=44, le=1000)
    """Size of a beacon's UDP payload."""
    beacon_interval_s: float = Field(default=0.1, ge=0.02, le=1)
    """Time between an RSU's beacons, and between its looks at the queue."""
    contact_beacons: int = Field(default=3, ge=1)
    """Number of the last `contact_window_beacons` beacons that a vehicle must hear to be in contact."""
    contact_window_beacons: int = Field(default=5, ge=1, le=60)
    """Number of recent beacons by which a vehicle's contact is judged."""
    chunk_bytes: int = Field(default=1400, ge=128, le=2200)
    """Size of the chunks into which a message is cut. With its headers, 1,400 fits a 1,500-byte packet."""
    window_chunks: int = Field(default=16, ge=1, le=1024)
    """Number of chunks that are sent before the sender asks for an acknowledgement."""
    timeout_s: float = Field(default=0.04, ge=0.005, le=10)
    """Time that a sender waits for an acknowledgement. The default outlasts all of its MAC retries."""
    chunk_retries: int = Field(default=7, ge=0, le=100)
    """Number of times that one chunk is repeated before the attempt fails."""
    resume: Annotated[bool, Neutral(False)] = False
    """Whether a failed attempt keeps its chunks for the next contact of the same drive, at any RSU."""
    broadcast: Annotated[bool, Neutral(False)] = False
    """Whether an object of over three chunks for several vehicles is erasure-coded, so that all in range
    overhear it."""

    @model_validator(mode="after")
    def _contact_is_possible(self) -> Self:
        if self.contact_beacons > self.contact_window_beacons:
            raise ValueError("contact_beacons must not exceed contact_window_beacons")
        return self

    def key(self) -> KeyValues:
        """Return the settings, in a form that matches a stored result only if its thresholds acted as set.

        Stored keys without `thresholds` give the sensitivity for 20 MHz, and their radio sensed frames at
        the usual CCA threshold under any higher one. Its range was cut off at that sensitivity too.
        """
        key = super().key()
        acts_as_stored = (
            self.cca_threshold_dbm <= _USUAL_CCA_THRESHOLD_DBM
            and self.sensitivity_dbm == _USUAL_SENSITIVITY_DBM
            and self.preamble_threshold_dbm >= _USUAL_SENSITIVITY_IN_20_MHZ_DBM
        )
        if acts_as_stored:
            return key | {"sensitivity_dbm": _USUAL_SENSITIVITY_IN_20_MHZ_DBM}
        return key | {"thresholds": "for 10 MHz"}

    @property
    def reach_m(self) -> float:
        """The distance beyond which no vehicle makes contact."""
        return self.range_m(_FADING_MARGIN_DB)

    def range_m(self, fading_db: float = 0) -> float:
        """Return the distance at which a frame is just detected, if fading lifts it by so much."""
        threshold_dbm = max(self.preamble_threshold_dbm, self.sensitivity_dbm)
        budget_db = self.tx_power_dbm - self.reference_loss_db - threshold_dbm + fading_db
        return float(10 ** (budget_db / (10 * self.path_loss_exponent)))
