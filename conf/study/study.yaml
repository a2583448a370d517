description: My mechanism beside the built-in ones.
plugins: [my_mechanism.py]
overrides:
  - mechanism=none,laplace,carried
  - mechanism.epsilon=2
  - seed=0,1
  - link=ideal # ns3 simulates the radio, and replay draws on its traces.
  - federation.clients=20
  - federation.rounds=10
  - task.observation=turns
  # - scenario.map=my_city.net.xml
