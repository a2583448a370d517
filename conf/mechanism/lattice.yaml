# The clipping and dithered lattice of the secure sums, with no noise and no masks: compression alone.
name: lattice
# Radius of the Euclidean ball that the whole update is clipped to.
clip: 1.0
# Radix ρ of the balanced digits in which a parameter is written. It must be odd.
radix: 3
# Number L of digits for each parameter, which then has ρ^L levels.
layers: 4
