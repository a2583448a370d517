description: >-
  PSA's Table I and Figs. 4 and 5b on MNIST: 1,000 clients, 150 rounds, three seeds. One upload
  that serves R resolutions, against R flat runs. Add mechanism.epsilon=6,12,30 for all of Fig. 5b, or
  task=cifar10 for the other half.
overrides:
  - task=mnist
  - link=ideal
  - federation.cryptography=counted
  - seed=0,1,2
  - audit.trials=0
grids:
  - - mechanism=none,lattice,skellam
    - mechanism.epsilon=30
  - - mechanism=psa # With one stage it is ddg, bit for bit.
    - mechanism.stages=1
    - mechanism.epsilon=6,30
  - - mechanism=psa,ddg
    - mechanism.stages=2,4
    - mechanism.epsilon=6,30
  - - mechanism=psa,ddg
    - mechanism.stages=4
    - mechanism.rotation=2
    - mechanism.epsilon=30
