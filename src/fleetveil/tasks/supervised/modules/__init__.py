"""Trains any `torch.nn.Module` in a fleet. Only `source.py` can be imported without loading PyTorch."""
