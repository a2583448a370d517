description: >-
  CPQ Table J.1: CPQ against LDP-FL for three sizes of fleet, at ε_p = 1 on the ideal link.
overrides:
  - mechanism=ldp_fl,cpq
  - mechanism.epsilon=1
  - federation.clients=10,25,50
  - seed=range(5)
  - link=ideal
  - federation.evaluate_every=10
