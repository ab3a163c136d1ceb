# @package _global_
# The working, then a line with the answer. It sets the token limit to 512.
prompt:
  template: |-
    {context}

    {question}
    Work it out step by step. Then write "Answer:" and the answer alone on the last line.
  answer_after: "Answer:"

model:
  max_new_tokens: 512
