# Keys decide what is up to date, not Snakemake's view of the code.
rerun-triggers: [mtime]
keep-going: true
scheduler: greedy
quiet: [rules, host]
# fleetveil holds its own lock, which a killed run cannot leave behind.
nolock: true
rerun-incomplete: true
drop-metadata: true
