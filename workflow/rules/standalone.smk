# Targets that run no cell: snakemake --cores 1 benchmark_signatures [--config trials=N], or psa_figures.

import os


rule benchmark_signatures:
    """Measure each signature scheme's sizes and times."""
    output:
        table=RUN.path("signatures.csv"),
    log:
        RUN.path("logs/signatures.log"),
    params:
        command=lambda wildcards, output: RUN.command("fleetveil.crypto.microbenchmark", output.table),
        trials=config.get("trials", 200),
    # It takes every core, so that no other job disturbs its timings.
    threads: os.cpu_count()
    conda:
        "../../envs/fleetveil.yaml"
    shell:
        "{params.command} --trials {params.trials:q} 2> {log:q}"


rule psa_figures:
    """Draw those of PSA's figures that need no training."""
    output:
        page=RUN.path("psa_figures/report.html"),
    log:
        RUN.path("logs/psa_figures.log"),
    params:
        command=lambda wildcards, output: RUN.command("fleetveil.papers.psa_figures", RUN.path("psa_figures")),
    conda:
        "../../envs/fleetveil.yaml"
    shell:
        "{params.command} 2> {log:q}"
