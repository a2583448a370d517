"""One observer's attack: it follows the vehicles, and weighs the origins of its tracks in several ways."""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import combinations

import numpy as np

from fleetveil.attacks.origin.attackers import Lesson, Matching
from fleetveil.attacks.tracking import tracks
from fleetveil.attacks.tracking.clues import ClueReader
from fleetveil.attacks.tracking.lessons import ShadowRun
from fleetveil.attacks.tracking.linking import Described, Linker
from fleetveil.attacks.tracking.sightings import Sightings, in_other_slots
from fleetveil.attacks.tracking.tracks import Followed

# Beside the camera's round, the other rounds count this much. Their clues are neither sure nor independent.
_WEIGHTS_OF_OTHER_ROUNDS = (0, 0.1, 0.3, 1)
_KEPT_LOG_ODDS = 10_000_000  # Of pairs of slots. The rounds of several cameras ask for the same ones.


class Observer:
    """It holds sightings of the target, and no truth of it."""

    def __init__(
        self,
        target: Sightings,
        shadows: Sequence[ShadowRun],
        readers: Mapping[str, ClueReader],
        further_clues: Mapping[str, np.ndarray],
        rsus: int,
    ) -> None:
        """`readers` has a classifier for each kind of evidence that is to be read for origins."""
        self._target = target
        self._shadows = shadows
        self._readers = {kind: readers[kind] for kind in target.origin_evidence if kind in readers}
        self._clues = {kind: reader.read(target) for kind, reader in self._readers.items()}
        self._clues |= further_clues
        if not target.has_lasting_names:
            linker = Linker(shadows, [self._described_shadow(at) for at in range(len(shadows))], rsus)
            described = Described.of(target, self._clues.values())

            @lru_cache(maxsize=max(_KEPT_LOG_ODDS // len(target.groups) ** 2, 3))
            def log_odds(round_: int, other_round: int) -> np.ndarray:
                return linker.log_odds(described, round_, other_round)

            self._log_odds = log_odds

    def follow(self, camera: int) -> Followed:
        """Return the tracks of the vehicles that have the slots of this round."""
        if self._target.has_lasting_names:
            return tracks.by_lasting_names(self._target, camera)
        return tracks.follow(self._target, self._log_odds, camera)

    def weigh_origins(self, followed: Followed) -> Iterator[tuple[str, np.ndarray]]:
        """Yield each method's name, and its log-likelihood of each origin for each track."""
        evidence = {kind: followed.evidence(clues) for kind, clues in self._clues.items()}
        for count in range(1, len(evidence) + 1):
            for kinds in combinations(evidence, count):
                at_camera, in_other_rounds = np.sum([evidence[kind] for kind in kinds], axis=0)
                for weight in _WEIGHTS_OF_OTHER_ROUNDS:
                    yield (
                        f"{' and '.join(kinds)}, other rounds × {weight:g}",
                        at_camera + weight * in_other_rounds,
                    )

    def match_origins(self, followed: Followed) -> Iterator[tuple[str, dict[int, int]]]:
        """Yield the guesses of the origin attack's matching attacker, on each kind of evidence by track."""
        for kind in self._readers:
            lessons = [shadow.lesson(kind) for shadow in self._shadows]
            centred = [Lesson(lesson.evidence.centred(), lesson.origins) for lesson in lessons]
            by_track = in_other_slots(self._target.origin_evidence[kind], followed.tracks)
            yield f"{kind}, matching", Matching(len(self._target.groups))(centred, by_track.centred())

    def _described_shadow(self, number: int) -> Described:
        shadow = self._shadows[number]
        by_vehicle = [reader.of_shadows[number] for reader in self._readers.values()]
        by_slot = [np.take_along_axis(clues, shadow.holders[..., None], axis=1) for clues in by_vehicle]
        return Described.of(shadow.sightings, by_slot)
