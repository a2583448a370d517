# Names the sender of each unlinked upload, within its group, after some rounds with known senders.
name: identity
# Number of first rounds in which the attacker knows the senders. It is scored on the rest.
collect_rounds: 8
# Number of principal components of an upload that the classifiers read.
components: 50
