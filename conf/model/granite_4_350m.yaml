# IBM Granite 4.0 350M, the default model (0.7 GB).
kind: transformers
name: ibm-granite/granite-4.0-350m
