# Names the sender of each unlinked upload, within its group, after some rounds with known senders.
name: identity
# The first rounds, in which the attacker knows the senders. It is scored on the rest.
collect_rounds: 8
# Of the classifiers' PCA.
components: 50
