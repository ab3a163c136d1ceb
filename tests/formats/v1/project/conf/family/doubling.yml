kind: plugin
plugin: doubling.py
version: 1.10
