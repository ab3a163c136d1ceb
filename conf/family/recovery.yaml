# A JSON audit log that is compressed for one question and asked another.
kind: recovery
