# What many cells share.


rule compile_radio:
    localrule: True
    output:
        touch("stamps/artifacts/program/{name}"),
    log:
        "logs/program/{name}.log",
    resources:
        mem_mb=RUN.mem_mb("artifacts/program"),
        runtime=RUN.runtime("artifacts/program"),
    shell:
        "{RUN.job} artifacts/program/{wildcards.name} 2> {log}"


rule download_data:
    localrule: True
    output:
        touch("stamps/artifacts/download/{name}"),
    log:
        "logs/download/{name}.log",
    resources:
        mem_mb=RUN.mem_mb("artifacts/download"),
        runtime=RUN.runtime("artifacts/download"),
    shell:
        "{RUN.job} artifacts/download/{wildcards.name} 2> {log}"


rule prepare_data:
    input:
        RUN.inputs("artifacts/data"),
    output:
        touch("stamps/artifacts/data/{name}"),
    log:
        "logs/data/{name}.log",
    resources:
        mem_mb=RUN.mem_mb("artifacts/data"),
        runtime=RUN.runtime("artifacts/data"),
    shell:
        "{RUN.job} artifacts/data/{wildcards.name} 2> {log}"


rule build_scenario:
    output:
        touch("stamps/artifacts/scenario/{name}"),
    log:
        "logs/scenario/{name}.log",
    resources:
        mem_mb=RUN.mem_mb("artifacts/scenario"),
        runtime=RUN.runtime("artifacts/scenario"),
    shell:
        "{RUN.job} artifacts/scenario/{wildcards.name} 2> {log}"


rule calibrate_mechanism:
    output:
        touch("stamps/artifacts/calibration/{name}"),
    log:
        "logs/calibration/{name}.log",
    resources:
        mem_mb=RUN.mem_mb("artifacts/calibration"),
        runtime=RUN.runtime("artifacts/calibration"),
        turns=1,
    group:
        group_of("artifacts/calibration")
    shell:
        "{RUN.job} artifacts/calibration/{wildcards.name} 2> {log}"


rule audit_mechanism:
    input:
        RUN.inputs("artifacts/audit"),
    output:
        touch("stamps/artifacts/audit/{name}"),
    log:
        "logs/audit/{name}.log",
    resources:
        mem_mb=RUN.mem_mb("artifacts/audit"),
        runtime=RUN.runtime("artifacts/audit"),
        turns=1,
    group:
        group_of("artifacts/audit")
    shell:
        "{RUN.job} artifacts/audit/{wildcards.name} 2> {log}"


rule trace_contacts:
    input:
        RUN.inputs("artifacts/contacts"),
    output:
        touch("stamps/artifacts/contacts/{name}"),
    log:
        "logs/contacts/{name}.log",
    resources:
        mem_mb=RUN.mem_mb("artifacts/contacts"),
        runtime=RUN.runtime("artifacts/contacts"),
    shell:
        "{RUN.job} artifacts/contacts/{wildcards.name} 2> {log}"
