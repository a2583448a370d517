# The one model that lies nearest to its nearest neighbours (Blanchard et al., 2017).
name: krum
# The rule withstands this number f of dishonest clients. `krum` needs 2f + 3 updates in a round, and
# `bulyan` needs 4f + 3.
tolerated: 1
