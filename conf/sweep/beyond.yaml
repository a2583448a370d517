description: >-
  CPQ's protocol, ours with one roadside unit, and ours with three, all under CPQ-λ at ε_p = 1 and λ = 0.75.
  Ours broadcasts an 8-bit model, resumes transfers, and pairs only the vehicles that got the model.
overrides:
  - mechanism=cpq_lambda
  - mechanism.epsilon=1
  - seed=0,1,2
  - link=replay
  - federation.evaluate_every=10
grids:
  - - federation.model_bits=32 # CPQ's protocol: these are the cells of paper_v2i.
  - - federation.model_bits=8
    - link.broadcast=true
    - link.resume=true
    - mechanism.pairing=roster
    - scenario.rsus=[J3],[J3,J5,J6] # From `fleetveil sites --keep`.
