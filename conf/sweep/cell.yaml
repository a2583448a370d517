description: One cell, with the defaults and the overrides given.
overrides: []
