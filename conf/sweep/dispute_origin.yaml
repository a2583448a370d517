description: >-
  Do one-bit uploads at ε_p = 0.3 hide a vehicle's origin, and are CPQ's trips shorter than LDP-FL's when
  every upload arrives? Ten origins on the ideal link, with CPQ's raw learner and with our scaled one.
overrides:
  - mechanism=ldp_fl,cpq
  - mechanism.epsilon=0.3
  - seed=range(5)
  - link=ideal
  - scenario.origins=[E0,E1,E3,E11,E8,-E1,-E11,-E8,-E13,E14]
  - attack=origin
  - attack.shadow_seeds=[0,1,2]
  - attack.template_rounds=10
  - federation.cryptography=counted
  - federation.evaluate_every=10
grids:
  - - +experiment=cpq_as_written
  - - task.state=scaled
