# The components of a cell that names none. Their keys and defaults are in docs/configuration.md.
defaults:
  - task: routing
  - mechanism: none
  - link: ns3
  - strategy: fedavg
  - attack: none
  - _self_
