"""Seeded logs in each format that `lookup` reads."""

import csv
import io
import json
import random

CITIES = ["Oslo", "Zürich", "São Paulo", "Lima, Peru", "Kyiv", "Accra", "Hanoi", "Quito", "Perth", "Tunis"]


def orders(count=400):
    rng = random.Random(1)
    return [
        {
            "state": rng.choice(["paid"] * 9 + ["open"]),
            "order_id": f"ORD-{number}",
            "city": rng.choice(CITIES),
            "total": f"{rng.randrange(100, 900)}.{rng.randrange(10)}0",
            "note": 'a "rush" order\nby phone' if number % 7 == 0 else "regular",
        }
        for number in rng.sample(range(10_000, 99_999), count)
    ]


def nested_json():
    items = [{"order_id": each.pop("order_id"), "details": each, "tags": ["a]", "b"]} for each in orders()]
    document = {"links": [{"rel": "next"}], "data": {"page": 1, "items": items}}
    return json.dumps(document, indent=1, ensure_ascii=False)


def json_lines():
    return "".join(json.dumps(each, ensure_ascii=False) + "\n" for each in orders())


def table(delimiter=","):
    file = io.StringIO()
    writer = csv.DictWriter(file, list(orders()[0]), delimiter=delimiter, lineterminator="\n")
    writer.writeheader()
    writer.writerows(orders())
    return file.getvalue()


def logfmt():
    def pair(name, value):
        return f"{name}={json.dumps(value, ensure_ascii=False) if ' ' in value else value}"

    return "".join(" ".join(pair(*each) for each in order.items()) + "\n" for order in orders())


def _clock(rng, count):
    """Some seconds have two lines."""
    second = 36_000
    for _ in range(count):
        second += rng.choice([0, 1, 2, 5, 9, 11, 30])
        yield f"{second // 3600}:{second // 60 % 60:02d}:{second % 60:02d}"


def access_log(count=3000):
    rng = random.Random(2)
    return "".join(
        f"192.0.2.{rng.randrange(1, 60)} - - [10/Oct/2026:{time} +0000] "
        f'"{rng.choice(["GET"] * 8 + ["POST"])} /{rng.choice(["shop", "docs", "api"])}/{rng.randrange(40)} HTTP/1.1" '
        f'{rng.choice([200] * 8 + [404, 500])} {rng.randrange(200, 2000)} "-" "curl/8.5"\n'
        for time in _clock(rng, count)
    )


def syslog():
    rng = random.Random(3)
    lines = []
    for time in _clock(rng, 400):
        header = f"Oct  3 {time} gate sshd[{rng.randrange(2000, 2100)}]:"
        address, port = f"198.51.100.{rng.randrange(1, 40)}", rng.randrange(40_000, 40_200)
        lines.append(f"{header} Failed password for root from {address} port {port} ssh2\n")
        if rng.random() < 0.1:
            lines.append("    at the second try\n")
    return "".join(lines)
