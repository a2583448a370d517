# Each vehicle learns to choose its turns, with its own Q-network, target network and replay.
name: routing
# What the Q-network sees: CPQ's state of the whole `map`, which grows with it, or features of the `turns`
# on offer, which is the default on your own map.
# observation: map
# Whether the state of the whole map is `scaled` to about ±1, or holds `raw` counts, speeds and metres, as
# CPQ's seems to.
state: scaled
# Number of training episodes in a round.
# episodes: 10
# Widths of the Q-network's hidden ReLU layers.
# hidden: [150, 100]
# Learning rate of each vehicle's Adam optimiser.
# learning_rate: 0.001
# Number of transitions in a gradient step. Steps begin once this many are stored.
batch: 32
# Discount factor γ of future rewards.
# discount: 0.99
# Threshold of the Huber loss, above which it is linear in the error.
huber: 1.0
# Number of transitions that a vehicle keeps in its replay buffer.
replay: 5000
# Gradient steps between updates of the target network. A new global model updates it too.
target_sync_steps: 50
# Final share of random turns. The share falls linearly from 1 to this.
exploration_floor: 0.05
# Share of the rounds over which the share of random turns falls to its floor.
exploration_share: 0.8
# Penalty κ₂ for choosing an edge for the second time in a trip.
second_visit_penalty_s: 20.0
# Penalty κ₃ for choosing an edge for the third time in a trip, and for each time after that.
later_visit_penalty_s: 50.0
# Travel time that is worth a reward of −1. With `turns` on your own map the default is 20.
# reward_scale_s: 100.0
# Largest magnitude of the vehicle's coordinates in the state. More makes a short run learn sooner.
position_scale: 1.0
# What takes the gradient steps: `torch` with autograd, or one `fused` compiled kernel, which takes the same
# steps several times faster.
learner: fused
# Whether impossible turns are left out of the Bellman target. CPQ leaves them in.
mask_target: true
# Whether `turns` shows the square root of each detour, so that small ones stand out. It does by default on
# your own map.
# root_of_detour: false
# Whether a vehicle that comes to an edge again takes the fastest path's turn there, except in training. It
# does by default with `turns` on your own map.
# leave_loops: false
