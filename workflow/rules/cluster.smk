# What differs on a cluster. The executor is known only after the Snakefile has been read.

from fleetveil.experiment.workflow import print_cluster_error


def group_of(parent):
    def group(wildcards):
        return RUN.groups.get(f"{parent}/{wildcards.name}") if workflow.non_local_exec else None

    return group


def jobs_at_once():
    return workflow.nodes if workflow.non_local_exec else workflow.cores


def watch_cluster():
    if workflow.non_local_exec:
        logger.addFilter(print_cluster_error)
