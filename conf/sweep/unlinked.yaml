description: >-
  What do contacts and payloads give away of ten origins, with each defence alone and with all three? The
  attacker follows pseudonyms across rounds, and has shadow runs with the same defences.
overrides:
  - mechanism=ldp_fl
  - mechanism.epsilon=0.3
  - seed=0,1,2
  - link=replay
  - scenario.origins=[E0,E1,E3,E11,E8,-E1,-E11,-E8,-E13,E14]
  - attack=tracking
  - federation.rounds=30
  - federation.evaluate_every=10
grids:
  - - defence.pseudonyms=false,true
  - - defence.relay=true
  - - defence.discreet=true
  - - +defence=all
  # One-bit payloads then leak most. Split lets no one party read a payload. With 50 vehicles and so many
  # parameters, only a vacuous ε leaves it something to learn from.
  - - mechanism=split
    - mechanism.unit=upload
    - mechanism.epsilon=100
  - - mechanism=split
    - mechanism.unit=upload
    - mechanism.epsilon=100
    - +defence=all
