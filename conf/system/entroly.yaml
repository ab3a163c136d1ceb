# Entroly's compression, with source-exact search of its store.
kind: entroly
