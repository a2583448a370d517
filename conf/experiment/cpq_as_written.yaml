# @package _global_
# CPQ's set-up to the letter, as far as its text gives it. Choose it with +experiment=cpq_as_written.
# The map, fleet, rounds, radio and signature are CPQ's by default. The learner is not, so it is set here.
task:
  # Eq. 21 scales no count, speed or coordinate.
  state: raw
  # Eq. 22 counts the reward in seconds.
  reward_scale_s: 1
  # Eq. 24 takes the maximum over all actions, impossible turns included.
  mask_target: false
