"""Tables, figures, the HTML page and MLflow: views of the files that the stages left."""
