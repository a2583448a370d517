# One job of each rule for each cell. Training goes first, since the short jobs then fill the gaps.


rule train_cell:
    priority: 1
    input:
        RUN.inputs("artifacts/train"),
    output:
        touch("stamps/artifacts/train/{name}"),
    log:
        "logs/train/{name}.log",
    resources:
        mem_mb=RUN.mem_mb("artifacts/train"),
        runtime=RUN.runtime("artifacts/train"),
    group:
        group_of("artifacts/train")
    shell:
        "{RUN.job} artifacts/train/{wildcards.name} --cores {workflow.cores} 2> {log}"


rule attack_cell:
    input:
        RUN.inputs("artifacts/attack"),
    output:
        touch("stamps/artifacts/attack/{name}"),
    log:
        "logs/attack/{name}.log",
    resources:
        mem_mb=RUN.mem_mb("artifacts/attack"),
        runtime=RUN.runtime("artifacts/attack"),
        turns=1,
    group:
        group_of("artifacts/attack")
    shell:
        "{RUN.job} artifacts/attack/{wildcards.name} 2> {log}"


rule account_cell:
    input:
        RUN.inputs("artifacts/account"),
    output:
        touch("stamps/artifacts/account/{name}"),
    log:
        "logs/account/{name}.log",
    resources:
        mem_mb=RUN.mem_mb("artifacts/account"),
        runtime=RUN.runtime("artifacts/account"),
        turns=1,
    group:
        group_of("artifacts/account")
    shell:
        "{RUN.job} artifacts/account/{wildcards.name} 2> {log}"


rule assemble_cell:
    localrule: True
    input:
        RUN.inputs("cells"),
    output:
        touch("stamps/cells/{name}"),
    log:
        "logs/cell/{name}.log",
    resources:
        mem_mb=RUN.mem_mb("cells"),
        runtime=RUN.runtime("cells"),
    shell:
        "{RUN.job} cells/{wildcards.name} 2> {log}"
