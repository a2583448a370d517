# The distributed discrete Gaussian (Kairouz, Liu and Steinke, 2021), run once for each resolution.
name: ddg
# Radius of the Euclidean ball that the whole update is clipped to.
clip: 1.0
# Radix ρ of the balanced digits in which a parameter is written. It must be odd.
radix: 3
# Number L of digits for each parameter, which then has ρ^L levels.
layers: 4
# Privacy budget ε for one `mechanism.unit`, with every stage released.
epsilon: 6.0
# What the budget ε covers: one `upload` or the whole `run`.
unit: run
# Probability δ with which the budget ε may fail.
delta: 1.0e-06
# Factor γ of a random rotation, after which each coordinate is clipped at γ·clip/√d. `null` has none.
rotation: null
# Rule that sizes the moduli (`worst_case`, `concentration` or `exact`), or a fixed number of digits.
margin: worst_case
# Chance that the moduli allow for any sum to wrap around in the whole run.
carry_probability: 0.001
# Share of a group whose uploads a release needs. The default is those sampled, halved over a radio.
# survivors: 1.0
# Number of clients who may help the RSU, and whose noise therefore does not count.
colluders: 0
# Number of clients with whom each client masks its upload. A smaller group masks with all.
neighbours: 64
# Share of a client's neighbours who together can recover its secrets.
threshold: 0.3333333333333333
# Number of resolutions served, or the layers of each stage from coarse to fine, as in `[1,3]`.
stages: 1
# Number of stages that training uses, counted from the coarsest. `null` uses all.
resolution: null
