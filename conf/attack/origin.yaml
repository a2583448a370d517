# Infers each vehicle's starting edge, from one known vehicle an origin and from any shadow runs.
name: origin
# Inverse strength C of the regularisation in the known-origin attack's logistic regression.
regularisation: 0.1
# Number of random choices of the known vehicles, over which accuracy is averaged.
selections: 5
# Number of permutations of the origins, over which a control's accuracy is averaged.
shuffles: 5
# Seeds of the runs that the attacker simulates, as `[0,1,2]`. A cell's own seed is left out.
shadow_seeds: []
# Number of home zones in a city, each with about equally many of the fleet's vehicles.
zones: 8
