"""A user's checker."""


def check(reply, expected):
    return reply.startswith(expected)
