# What many cells share.


rule compile_radio:
    localrule: True
    output:
        touch("stamps/artifacts/program/{name}"),
    log:
        "logs/program/{name}.log",
    shell:
        "{RUN.job} artifacts/program/{wildcards.name} 2> {log}"


rule download_data:
    localrule: True
    output:
        touch("stamps/artifacts/download/{name}"),
    log:
        "logs/download/{name}.log",
    shell:
        "{RUN.job} artifacts/download/{wildcards.name} 2> {log}"


rule prepare_data:
    input:
        RUN.inputs("artifacts/data"),
    output:
        touch("stamps/artifacts/data/{name}"),
    log:
        "logs/data/{name}.log",
    shell:
        "{RUN.job} artifacts/data/{wildcards.name} 2> {log}"


rule build_scenario:
    output:
        touch("stamps/artifacts/scenario/{name}"),
    log:
        "logs/scenario/{name}.log",
    shell:
        "{RUN.job} artifacts/scenario/{wildcards.name} 2> {log}"


rule calibrate_mechanism:
    output:
        touch("stamps/artifacts/calibration/{name}"),
    log:
        "logs/calibration/{name}.log",
    shell:
        "{RUN.job} artifacts/calibration/{wildcards.name} 2> {log}"


rule audit_mechanism:
    input:
        RUN.inputs("artifacts/audit"),
    output:
        touch("stamps/artifacts/audit/{name}"),
    log:
        "logs/audit/{name}.log",
    shell:
        "{RUN.job} artifacts/audit/{wildcards.name} 2> {log}"


rule trace_contacts:
    input:
        RUN.inputs("artifacts/contacts"),
    output:
        touch("stamps/artifacts/contacts/{name}"),
    log:
        "logs/contacts/{name}.log",
    shell:
        "{RUN.job} artifacts/contacts/{wildcards.name} 2> {log}"
