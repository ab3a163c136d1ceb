# The model of Entroly's published benchmark, on an Ollama server.
kind: ollama
name: qwen2.5:1.5b
quantization: Q4_K_M
