"""scenario → contacts → train → attack and account → MLflow and report.

    snakemake --cores all --config sweep=NAME overrides="seed=0,1 federation.rounds=5" results=DIR
"""

from fleetveil.experiment.workflow import Run

RUN = Run.from_snakemake(config)


workdir: RUN.store.root


wildcard_constraints:
    name="[^/]+",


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
    RUN.start(workflow.cores, workflow.dag_settings.targets)


onsuccess:
    RUN.succeed()


onerror:
    RUN.fail()
