# What many cells share.


rule compile_radio:
    localrule: True
    output:
        "artifacts/program/{name}/manifest.json",
    log:
        "logs/program/{name}.log",
    shell:
        "{RUN.job} artifacts/program/{wildcards.name} 2> {log}"


rule build_scenario:
    output:
        "artifacts/scenario/{name}/manifest.json",
    log:
        "logs/scenario/{name}.log",
    shell:
        "{RUN.job} artifacts/scenario/{wildcards.name} 2> {log}"


rule trace_contacts:
    input:
        RUN.inputs("artifacts/contacts"),
    output:
        "artifacts/contacts/{name}/manifest.json",
    log:
        "logs/contacts/{name}.log",
    shell:
        "{RUN.job} artifacts/contacts/{wildcards.name} 2> {log}"
