"""A user's compressor."""


def compress(text, question, budget, level):
    return "\n".join(line for line in text.splitlines() if level in line)


def retrieve(text, question, budget):
    word = question.rstrip("?").split()[-1]
    return [line for line in text.splitlines() if word in line]
