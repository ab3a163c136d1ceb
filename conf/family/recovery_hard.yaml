# Logs in four formats where every record has a code, with controls.
kind: recovery_hard
