# Each vehicle learns to choose its turns, with its own Q-network, target network and replay.
name: routing
# The Q-network sees CPQ's state of the whole `map`, which grows with the map, or features of the `turns` on
# offer. On your own map the default is `turns`.
# observation: map
# The state of the whole map is `scaled` to about ±1, or holds `raw` counts, speeds and metres, as CPQ's
# seems to.
state: scaled
# Each vehicle makes this many training trips in a round.
# episodes: 10
# The Q-network has hidden ReLU layers of these widths.
# hidden: [150, 100]
# Each vehicle's Adam optimiser has this learning rate.
# learning_rate: 0.001
# A gradient step learns from this many transitions. Steps begin once so many are stored.
batch: 32
# A reward counts less by this discount factor γ for each decision that it lies ahead.
# discount: 0.99
# The Huber loss is quadratic in errors up to this size, and linear above it.
huber: 1.0
# A vehicle keeps its latest transitions, up to this many, in its replay buffer.
replay: 5000
# The target network is updated after this many gradient steps, and by each new global model.
target_sync_steps: 50
# The share of turns that are taken at random falls linearly from 1 to this.
exploration_floor: 0.05
# Random turns fall to their floor over this share of the rounds.
exploration_share: 0.8
# Choosing an edge for the second time in a trip costs this many seconds of reward (CPQ's κ₂).
second_visit_penalty_s: 20.0
# Choosing an edge for the third time, or any later time, costs this many seconds (CPQ's κ₃).
later_visit_penalty_s: 50.0
# This much travel time is worth a reward of −1. CPQ's is 1 s. With `turns` on your own map the default is
# 20.
# reward_scale_s: 100.0
# In the scaled state, a vehicle's coordinates reach plus or minus this. With more, a short run learns
# sooner.
position_scale: 1.0
# The gradient steps are taken by `torch` with autograd, or by one `fused` compiled kernel, which takes the
# same steps several times faster.
learner: fused
# If this is true, impossible turns are left out of the Bellman target. CPQ leaves them in.
mask_target: true
# If this is true, `turns` shows the square root of each detour, so that small ones stand out. On your own
# map it is true by default.
# root_of_detour: false
# If this is true, a vehicle that comes to an edge again takes the fastest path's turn there, except in
# training. With `turns` on your own map it is true by default.
# leave_loops: false
