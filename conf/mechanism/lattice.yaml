# The clipping and dithered lattice of the secure sums, with no noise and no masks: compression alone.
name: lattice
# The whole update is clipped to this Euclidean norm C.
clip: 1.0
# Each parameter is written in balanced digits of this radix ρ, which must be odd.
radix: 3
# Each parameter has this number L of digits, and so ρ^L levels.
layers: 4
