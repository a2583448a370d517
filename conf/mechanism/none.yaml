# No privacy. Each vehicle sends its update in full precision, unclipped.
name: none
