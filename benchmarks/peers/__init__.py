"""The same federated training in Flower's simulation and in pfl-research, each run as a program."""
