# Any OpenAI-compatible endpoint. Needs model.host and model.name.
kind: openai
