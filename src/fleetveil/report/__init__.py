"""Tables, figures, the HTML page and MLflow: views of the files that the stages left.

This package names no metric, task, mechanism or attack. It follows their declarations, and takes what is
particular to one of them from `fleetveil.sections` and `fleetveil.derived`.
"""
