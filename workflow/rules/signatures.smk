# snakemake --cores 1 benchmark_signatures [--config trials=N]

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
