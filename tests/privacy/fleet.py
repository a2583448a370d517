"""Real encoders and decoders, with no loop and no link."""

import numpy as np

from fleetveil.privacy.protocol import RSU, Party, Public


def parties(count, parameters, seed=0, round_=1):
    public = Public(0, tuple(range(count)), parameters, rounds=1)
    secret = np.random.default_rng(seed).bytes(32)
    return [
        Party(me, public, np.random.default_rng([seed, me]), round_, state={"group_secret": secret})
        for me in public.members
    ]


def decoded(mechanism, inputs, parameters, seed=0, arrive=None):
    """Return the RSU's rows when each client has its input at every coordinate, which makes each a trial."""
    clients = parties(len(inputs), parameters, seed)
    uploads = {
        c.me: mechanism.encode(c, np.full(parameters, w)) for c, w in zip(clients, inputs, strict=True)
    }
    inbox = {"upload": {me: uploads[me] for me in arrive or uploads}}
    return mechanism.decode(Party(RSU, clients[0].public, np.random.default_rng(0), inbox=inbox)).updates


def mean_error(mechanism, inputs, parameters, arrive=None):
    truth = np.mean([inputs[me] for me in arrive] if arrive else inputs)
    rows = decoded(mechanism, inputs, parameters, arrive=arrive)
    return np.mean((rows.mean(axis=0, dtype=float) - truth) ** 2)
