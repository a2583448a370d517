"""scenario → contacts → train → attack and account → MLflow and report.

    snakemake --cores all --config sweep=NAME overrides="seed=0,1 federation.rounds=5" results=DIR
    snakemake --profile workflow/profiles/slurm --config sweep=NAME
"""

from fleetveil.experiment.workflow import Run

RUN = Run.from_snakemake(config, on_node=workflow.remote_exec)


workdir: RUN.store.root


wildcard_constraints:
    name="[^/]+",


include: "workflow/rules/cluster.smk"
include: "workflow/rules/prepare.smk"
include: "workflow/rules/cells.smk"
include: "workflow/rules/publish.smk"
include: "workflow/rules/standalone.smk"


rule all:
    default_target: True
    localrule: True
    input:
        RUN.missing("scenario", "contacts", "cell"),
        rules.write_report.output,
        rules.export_to_mlflow.output,


onstart:
    if not workflow.non_local_exec:
        # The limiter starts another endless timer for each job, which in a long sweep takes a whole core.
        workflow.scheduler.job_rate_limiter = None
    RUN.start(jobs_at_once(), workflow.dag_settings.targets)
    watch_cluster()


onsuccess:
    RUN.succeed()


onerror:
    RUN.fail()
