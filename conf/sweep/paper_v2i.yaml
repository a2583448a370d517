description: >-
  CPQ section 7.4: six mechanisms at ε_p = 1 over the roadside radio, with CPQ's protocol.
overrides:
  - mechanism=none,ldp_fl,cpq,cpq_lambda,gaussian,laplace
  - mechanism.epsilon=1
  - seed=0,1,2
  - link=replay
  - federation.evaluate_every=10
