# Targets that run no cell: snakemake --cores 1 benchmark_signatures [--config trials=N], or psa_figures.

import sys


rule benchmark_signatures:
    output:
        "signatures.csv",
    params:
        trials=config.get("trials", 200),
    # It takes every core, so that no other job disturbs its timings.
    threads: workflow.cores
    shell:
        "{sys.executable:q} -m fleetveil.crypto.microbenchmark {output} --trials {params.trials:q}"


rule psa_figures:
    output:
        "psa_figures/report.html",
    shell:
        "{sys.executable:q} -m fleetveil.papers.psa_figures psa_figures"
