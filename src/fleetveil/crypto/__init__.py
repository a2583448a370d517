"""Signatures, key encapsulation, envelopes and key streams, all on library primitives."""
