description: >-
  Fifty vehicles learn routes over ns-3, without privacy and with two one-bit mechanisms, while the
  roadside unit tries to infer where each vehicle starts.
overrides:
  - mechanism=none,ldp_fl,cpq_lambda
  - mechanism.epsilon=1
  - seed=0,1
  - link=ns3
  - attack=origin
  - federation.rounds=10
  - federation.evaluate_every=2
  # The defaults suit CPQ's 1,000 episodes. These let the fleet learn in 60.
  - task.episodes=6
  - task.position_scale=3
  - task.exploration_share=0.3
