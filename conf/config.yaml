# The config of a cell that overrides nothing. A key that is commented out has a
# default that depends on the task, the map or the link.
defaults:
  - _self_
  - task: routing
  - mechanism: none
  - link: ns3
  - strategy: null # The task chooses one.
  - attack: none

# The seed of every random stream. Cells with one seed share their traffic and initial model.
seed: 0
# The scheme that signs every message: ML-DSA-44, Falcon-512 (needs liboqs), FN-DSA-512, SLH-DSA-SHA2-128f,
# SLH-DSA-SHA2-128s, RSA-2048-PSS or ECDSA-P256.
signature: ML-DSA-44

scenario:
  # Name of a bundled map, or path of a SUMO network or an OpenStreetMap extract, gzipped or not. A city is a
  # whole SUMO scenario: the path of its .sumocfg, or the name `ingolstadt`.
  map: fldqn
  # Share of a city's cars that are the fleet, in place of `federation.clients`. With `task=navigation` it is
  # 0.4 by default.
  fleet_share: null
  # Time of day at which a city's vehicles begin to depart, as `57600` or `16:00:00`. By default it is the
  # .sumocfg's `begin`.
  begin_s: null
  # Time of day after which none of a city's vehicles departs. By default it is the .sumocfg's `end`.
  end_s: null
  # Path of SUMO trips, flows or routes to drive in the background, in place of random ones. A list
  # (`[cars.rou.xml,stops.add.xml]`) names several route files and additional files.
  demand: null
  # Starting edges, which share the vehicles equally. On your own map they are chosen by default.
  # origins: [E0, E1, E3, E11, E8]
  # Edge at whose end every trip finishes. On your own map it is chosen by default.
  # destination: E15
  # Sites of the roadside units, as junctions (`[J3,J6]`) or as coordinates: metres (`[[300,100]]`), or
  # longitude and latitude. On your own map they are chosen for you, and `fleetveil sites` suggests more.
  # rsus: [J3]
  # Time between the departures of random background trips.
  background_period_s: 1.75
  # Time for which background traffic runs before the first learning vehicle departs.
  warmup_s: 200
  # Length of the window in which the learning vehicles depart, uniformly at random.
  departure_window_s: 100
  # Time after its scheduled departure at which an unfinished trip fails.
  trip_limit_s: 600
  # How SUMO runs: in-process as `libsumo`, or over a socket as `traci`. The results are the same.
  backend: libsumo

federation:
  # The number of federated rounds. Some tasks have their own default.
  # rounds: 100
  # The number of vehicles that learn. Some tasks have their own default.
  # clients: 50
  # The share of each group that is sent the model in a round. No ε is lowered on account of the sampling.
  fraction: 1.0
  # The size K of an ensemble's groups, each of which trains a model of its own. Clients that are left over
  # join groups.
  group_size: null
  # How groups are formed: at `random`, or by `zone`, which is the RSU nearest to a vehicle's origin and its
  # distance from it. Under `zone`, the group's number in each header gives away the origin.
  grouping: random
  # How the clients weigh in the mean: by their numbers of `samples`, or all `equal`. They weigh equally in
  # any case in a secure sum, and in a task that has no sample counts.
  weighting: samples
  # Whether signatures, masks and pads are computed (`real`), or only their bytes are `counted`. The metrics
  # are the same.
  cryptography: real
  # The number of drives for which the RSU waits in each phase of a round.
  drives: 1
  # Bits per parameter of the global model on its way to the vehicles: 2 to 16, or 32 for float32.
  model_bits: 32
  # The number of rounds between tests of the global model. The last tenth of the rounds are all tested, so
  # only the curves change.
  evaluate_every: 1
  # Whether the RSU's log is kept. By default it is kept when the cell has an attack.
  record: null
  # The number of drives that each set-up phase may take. A vehicle that is not reached sits out.
  setup_drives: 20

audit:
  # Outputs of one parameter that the audit counts for each input; other tests take fewer. 0 skips all.
  trials: 500000
  # Probability with which each lower bound on one parameter's ε holds, and all the canaries' together.
  confidence: 0.999
