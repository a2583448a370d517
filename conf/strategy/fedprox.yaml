# FedAvg, with clients whose loss also counts the distance from the global model (Li et al., 2020).
name: fedprox
# A client's loss gains μ/2 times the squared distance from the round's global model.
mu: 0.1
