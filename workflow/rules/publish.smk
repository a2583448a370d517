# Views of the finished cells. They run on the submitting host, so that MLflow's database has one writer.

VIEWS = ViewRules(RUN)


rule write_report:
    """Write the sweep's summary, page, manuscript, tables and figures."""
    localrule: True
    input:
        VIEWS.report_inputs,
    output:
        page=VIEWS.embedded_output("report.html"),
        summary=VIEWS.embedded_output("summary.csv"),
        findings=VIEWS.output("findings.md"),
        overview_tex=VIEWS.output("tables/overview.tex"),
        overview_csv=VIEWS.output("tables/overview.csv"),
        methods_tex=VIEWS.output("methods.tex"),
        methods_text=VIEWS.output("methods.txt"),
        paper=VIEWS.output("paper.tex"),
        manifest=VIEWS.output("manifest.json"),
    log:
        RUN.path("logs/report.log"),
    params:
        command=VIEWS.command("report"),
    resources:
        **VIEWS.resources,
    conda:
        "../../envs/fleetveil.yaml"
    shell:
        "{params.command} 2> {log:q}"


rule export_to_mlflow:
    """Give each cell a run in MLflow. The database serves all sweeps, so the output is a receipt."""
    localrule: True
    input:
        VIEWS.mlflow_inputs,
    output:
        receipt=VIEWS.output("mlflow.json"),
    log:
        RUN.path("logs/mlflow.log"),
    params:
        command=VIEWS.command("mlflow"),
    resources:
        **VIEWS.resources,
    conda:
        "../../envs/fleetveil.yaml"
    shell:
        "{params.command} 2> {log:q}"


# With these two, any file of any sweep's report is a target.
use rule write_report as write_other_report with:
    output:
        page=VIEWS.output("report.html", any_sweep=True),
        summary=VIEWS.output("summary.csv", any_sweep=True),
        manifest=VIEWS.output("manifest.json", any_sweep=True),
    log:
        RUN.path("logs/report/{sweep}.log"),


rule find_report_file:
    """Confirm a table or figure. Which of them a report has is known only once it is written."""
    localrule: True
    input:
        VIEWS.report_page,
    output:
        VIEWS.output(r"{file,(tables/|figures/|methods\.).+|paper\.tex|findings\.md}", any_sweep=True),
    log:
        RUN.path("logs/report/{sweep}/{file}.log"),
    params:
        command=VIEWS.command("{file}"),
    conda:
        "../../envs/fleetveil.yaml"
    shell:
        "{params.command} 2> {log:q}"


ruleorder: write_report > write_other_report > find_report_file
