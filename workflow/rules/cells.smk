# One job of each rule for each cell. Training goes first, since the short jobs then fill the gaps.


rule train_cell:
    priority: 1
    input:
        RUN.inputs("artifacts/train"),
    output:
        touch("stamps/artifacts/train/{name}"),
    log:
        "logs/train/{name}.log",
    shell:
        "{RUN.job} artifacts/train/{wildcards.name} --cores {workflow.cores} 2> {log}"


rule attack_cell:
    input:
        RUN.inputs("artifacts/attack"),
    output:
        touch("stamps/artifacts/attack/{name}"),
    log:
        "logs/attack/{name}.log",
    shell:
        "{RUN.job} artifacts/attack/{wildcards.name} 2> {log}"


rule account_cell:
    input:
        RUN.inputs("artifacts/account"),
    output:
        touch("stamps/artifacts/account/{name}"),
    log:
        "logs/account/{name}.log",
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
    shell:
        "{RUN.job} cells/{wildcards.name} 2> {log}"
