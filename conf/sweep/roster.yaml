description: >-
  How much of CPQ's gain over LDP-FL survives CPQ's downlink, with pairs over the whole group and over
  the roster of those who got the model.
overrides:
  - mechanism=ldp_fl,cpq
  - mechanism.epsilon=1
  - seed=0,1,2
  - federation.evaluate_every=10
grids:
  - - link=ideal
  - - link=replay
    - mechanism.pairing=group,roster
