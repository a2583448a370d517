description: >-
  A full-size cell of each message size on ns-3, beside the same cell on replay: float32 both ways, one bit
  up, and an 8-bit broadcast down to three roadside units. The replay cells are those of paper_v2i and beyond.
overrides:
  - mechanism.epsilon=1
  - link=replay,ns3
  - federation.evaluate_every=10
grids:
  - - mechanism=none,cpq_lambda
  - - mechanism=cpq_lambda
    - federation.model_bits=8
    - link.broadcast=true
    - link.resume=true
    - mechanism.pairing=roster
    - scenario.rsus=[J3,J5,J6]
