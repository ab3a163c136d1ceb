kind: function
file: keep_errors.py
options:
  level: ERROR
