# The answer and nothing else.
template: |-
  {context}

  {question}
  Reply with the answer alone, without a sentence or an explanation.
