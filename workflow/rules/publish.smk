# Views of the finished cells. The stamps carry the plan's key, so other overrides publish again.


rule write_report:
    localrule: True
    input:
        RUN.missing("scenario", "contacts", "cell"),
    output:
        RUN.report,
        RUN.summary,
        touch(RUN.reported),
    log:
        "logs/report.log",
    resources:
        mem_mb=RUN.publishing_mem_mb,
        runtime=RUN.publishing_runtime,
    shell:
        "{RUN.job} report 2> {log}"


rule export_to_mlflow:
    localrule: True
    input:
        RUN.missing("cell"),
    output:
        touch(RUN.exported),
    log:
        "logs/mlflow.log",
    resources:
        mem_mb=RUN.publishing_mem_mb,
        runtime=RUN.publishing_runtime,
    shell:
        "{RUN.job} mlflow 2> {log}"
