# Any model on an Ollama server. Needs model.name.
kind: ollama
