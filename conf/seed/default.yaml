# For everyday development.
value: 1
