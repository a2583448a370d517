"""The round loop, its signed exchanges, its records and its server strategies."""
