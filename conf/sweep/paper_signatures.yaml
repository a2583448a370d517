description: >-
  CPQ Table 4: how the signature's size affects full-precision and one-bit uploads. FN-DSA-512 stands in for
  Falcon-512, which has the same size and needs liboqs.
overrides:
  - mechanism=none,cpq
  - mechanism.epsilon=1
  - signature=ML-DSA-44,FN-DSA-512,SLH-DSA-SHA2-128f
  - link=replay
  - federation.rounds=30
  - federation.evaluate_every=10
