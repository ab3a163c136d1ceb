"""A study for people: terminal, HTML, Markdown, CSV and MLflow."""
