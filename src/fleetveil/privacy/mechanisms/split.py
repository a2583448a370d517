"""Split trust: the noise of central differential privacy, with no party that can read an update."""

from fleetveil.privacy.aggregators.noisy_sum import NoisySum
from fleetveil.privacy.events import Claim
from fleetveil.privacy.protocol import MECHANISMS, Public


@MECHANISMS.register
class Split(NoisySum):
    """Two aggregators each sum one share of the clipped updates, and each adds discrete Gaussian noise."""

    name = "split"
    display_name = "Split"
    revision = 1
    aggregators = 2

    def claim(self, public: Public) -> Claim:
        return self.claim_against(
            public,
            observer="either aggregator with the RSU's help, if the other is honest",
            note=(
                "The ε holds against either aggregator if the other is honest, and counts only the other's "
                "noise. No ε holds against both together. Who was heard in each round is public."
            ),
        )
