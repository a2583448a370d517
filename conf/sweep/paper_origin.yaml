description: >-
  CPQ Appendix L: origin inference on ten origins, from known vehicles and from shadow runs, with each seed
  as the target once.
overrides:
  - mechanism=none,ldp_fl,cpq
  - mechanism.epsilon=0.3
  - seed=0,1,2
  - link=replay
  - scenario.origins=[E0,E1,E3,E11,E8,-E1,-E11,-E8,-E13,E14]
  - attack=origin
  - attack.shadow_seeds=[0,1,2]
  - federation.evaluate_every=10
