# Snakemake reads these options whenever it runs in this folder.
scheduler: greedy # The default one is slow for thousands of jobs.
# fleetveil locks the results itself, in a way that a killed run cannot leave behind.
nolock: true
rerun-incomplete: true
