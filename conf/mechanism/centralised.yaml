# One server holds all the clients' rows, and trains on them for as many epochs as the fleet would.
name: centralised
