"""One module for each stage of the workflow. `stage.py` says what a stage is."""
