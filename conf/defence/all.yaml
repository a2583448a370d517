# All three defences. Choose it with +defence=all.
pseudonyms: true
relay: true
discreet: true
