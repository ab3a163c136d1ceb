kind: plugin
plugin: reader.py
name: reader
