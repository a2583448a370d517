# The mean of the models that were decoded (CPQ eq. 26), weighted as the task says.
name: fedavg
