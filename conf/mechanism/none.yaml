# The update in full precision, unclipped.
name: none
