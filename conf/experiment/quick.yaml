# @package _global_
# A cell that takes seconds, for trying a plug-in or a command. Choose it with +experiment=quick.
defaults:
  - override /link: ideal

federation:
  clients: 10
  rounds: 3
audit:
  trials: 20000
