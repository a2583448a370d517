description: >-
  Are CPQ's trips 14.3% shorter than LDP-FL's over the roadside radio at ε_p = 1? CPQ's section 7.4, with
  its raw learner and with our scaled one, whose first three seeds are those of paper_v2i.
overrides:
  - mechanism=ldp_fl,cpq
  - mechanism.epsilon=1
  - link=replay
  - federation.cryptography=counted
  - federation.evaluate_every=10
grids:
  - - +experiment=cpq_as_written
    - seed=range(5)
  - - task.state=scaled
    - seed=3,4
