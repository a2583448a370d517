"""The tables and figures of the studies that fleetveil reproduces, apart from the general report.

Those that need no training have a rule of their own. The others add a section to their sweep's report.
docs/exhibits.md lists them all.
"""
