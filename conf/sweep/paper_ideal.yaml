description: >-
  CPQ section 7.2: five private mechanisms at five budgets on the ideal link, beside no privacy.
overrides:
  - mechanism=none,ldp_fl,cpq,cpq_lambda,gaussian,laplace
  - mechanism.epsilon=0.3,0.5,1,2,5
  - seed=range(5)
  - link=ideal
  - federation.evaluate_every=10
