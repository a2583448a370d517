# Each vehicle learns from its own data alone, and sends nothing.
name: local_only
