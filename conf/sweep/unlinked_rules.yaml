description: >-
  Which rule of the discreet vehicles matters? All three defences under split on ten origins, each time
  without one rule.
defaults: [unlinked]
overrides:
  - mechanism=split
  - mechanism.unit=upload
  - mechanism.epsilon=100
  - +defence=all
grids:
  - - defence.wait_s=900,0
  - - defence.public_route=false
  - - scenario.rsus=[J3]
