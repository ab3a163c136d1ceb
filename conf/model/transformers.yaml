# Any hub model or local folder, in this process. Needs model.name.
kind: transformers
