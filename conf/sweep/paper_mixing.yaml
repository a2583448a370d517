description: >-
  CPQ Table 3: what λ buys in aggregation error and costs in privacy, at ε_p = 1 on the ideal link.
overrides:
  - mechanism=ldp_fl,cpq_lambda,cpq
  - mechanism.epsilon=1
  - mechanism.mixing=0.25,0.5,0.75,0.9
  - seed=range(10)
  - link=ideal
  - federation.evaluate_every=10
