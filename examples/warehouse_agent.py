"""A warehouse assistant with four tools, which records each of its model calls as one line of JSON.

It talks to any OpenAI-compatible server. Its data and its users' messages are invented, and follow from the seed.

    ollama pull granite4:350m
    python examples/warehouse_agent.py week.jsonl
"""

import argparse
import json
import os
import random
from pathlib import Path

from openai import OpenAI

SYSTEM_PROMPT = (
    "You are the assistant of a warehouse. Use a tool for every request, and take ids from earlier tool results. "
    "Then answer only what was asked, in one short sentence."
)
SETTINGS = {"temperature": 0, "max_tokens": 96, "stop": ". "}  # a small model would not stop after one sentence
MOST_CALLS = 3  # for one message of the user

CITIES = ["Leeds", "Lyon", "Porto", "Graz", "Turin", "Ghent", "Malmo", "Brno"]
PARTS = ["hex bolt", "ball valve", "drive belt", "air filter", "hose clamp", "wall bracket", "fuse box", "door hinge"]
MATERIALS = ["steel", "brass", "nylon", "aluminium"]

# The ways in which a user words each request.
WORDINGS = {
    "order": ["What is the status of order {order}?", "When was order {order} placed?", "Is order {order} paid?"],
    "its parcel": ["Track its shipment. Where is it now?", "Track the shipment. When will it arrive?"],
    "its product": ["Check the stock of the item in that order.", "How many units of the ordered item are in stock?"],
    "product": ["How many units of {sku} are in stock?", "Which aisle is {sku} in?", "What does {sku} weigh?"],
    "restock": ["Restock {units} units of it.", "Please restock that product with {units} units."],
}
# What users come to do. Some requests need an id that only an earlier result has.
ERRANDS = [
    ["order", "its parcel", "product", "restock"],
    ["order", "its parcel", "its product", "restock"],
    ["order", "its product", "order", "its parcel"],
    ["product", "restock", "order", "its parcel"],
    ["product", "order", "its product", "restock"],
]


def tool(name, description, **parameters):
    properties = {key: {"type": kind} for key, kind in parameters.items()}
    schema = {"type": "object", "properties": properties, "required": list(parameters)}
    return {"type": "function", "function": {"name": name, "description": description, "parameters": schema}}


TOOLS = [
    tool("get_order", "Look up a customer's order.", order_id="string"),
    tool("track_shipment", "Track a shipment by the tracking number in its order.", tracking_number="string"),
    tool("check_stock", "Look up a product and its stock.", sku="string"),
    tool("restock", "Buy more units of a product from its supplier.", sku="string", quantity="integer"),
]


class Warehouse:
    """It has a method for each tool."""

    def __init__(self, rng):
        self.products, self.orders, self.shipments = {}, {}, {}
        for number in rng.sample(range(100, 1000), 200):
            self._add_product(rng, f"SKU-{number}")
        for number in rng.sample(range(10_000, 100_000), 1000):
            self._add_order(rng, f"ORD-{number}", f"TRK{number * 7}")

    def get_order(self, order_id):
        return self.orders[order_id]

    def track_shipment(self, tracking_number):
        return self.shipments[tracking_number]

    def check_stock(self, sku):
        return self.products[sku]

    def restock(self, sku, quantity):
        product = self.products[sku]
        line = {"sku": sku, "name": product["name"], "quantity": quantity, "unit_price": product["unit_price"]}
        return {
            "status": "submitted",
            "lines": [line],
            "total": round(product["unit_price"] * quantity, 2),
            "currency": "EUR",
            "supplier": product["supplier"],
            "deliver_to": product["location"],
            "terms": {"payment": "net 30", "incoterm": "DAP", "partial_delivery": False},
        }

    def _add_product(self, rng, sku):
        self.products[sku] = {
            "sku": sku,
            "name": f"{rng.choice(MATERIALS)} {rng.choice(PARTS)}",
            "in_stock": rng.randrange(400),
            "unit_price": rng.randrange(50, 4000) / 100,
            "weight_kg": rng.randrange(5, 300) / 100,
            "location": {"site": rng.choice(CITIES), "aisle": rng.randrange(1, 40), "shelf": rng.choice("ABCDE")},
            "supplier": {"name": f"{rng.choice(CITIES)} Parts", "lead_time_days": rng.randrange(2, 21)},
            "movements": [{"date": f"2026-03-0{day}", "change": rng.randrange(-60, 60)} for day in (2, 4, 6)],
        }

    def _add_order(self, rng, order_id, tracking_number):
        product, quantity = rng.choice(list(self.products.values())), rng.randrange(1, 50)
        day, city, carrier = rng.randrange(10, 24), rng.choice(CITIES), rng.choice(["Roadline", "Northpost"])
        self.orders[order_id] = {
            "order_id": order_id,
            "status": "shipped",
            "placed": f"2026-03-{day}",
            "item": {"sku": product["sku"], "name": product["name"], "quantity": quantity},
            "total": round(product["unit_price"] * quantity, 2),
            "currency": "EUR",
            "payment": {"method": rng.choice(["invoice", "card"]), "paid": rng.random() < 0.7},
            "ship_to": {"company": f"{city} Works", "street": f"{rng.randrange(1, 90)} Dock Road", "city": city},
            "shipment": {"carrier": carrier, "service": "standard", "tracking_number": tracking_number},
        }
        scans = enumerate(zip(["collected", "sorted", "departed", "at depot"], rng.sample(CITIES, 4), strict=True))
        self.shipments[tracking_number] = {
            "tracking_number": tracking_number,
            "carrier": carrier,
            "status": rng.choice(["in transit", "in transit", "delayed"]),
            "destination": city,
            "expected": f"2026-03-{day + rng.randrange(4, 7)}",
            "scans": [{"date": f"2026-03-{day + n}", "event": event, "city": place} for n, (event, place) in scans],
        }


def user_messages(rng, warehouse):
    for request in rng.choice(ERRANDS):
        order, sku = rng.choice(list(warehouse.orders)), rng.choice(list(warehouse.products))
        yield rng.choice(WORDINGS[request]).format(order=order, sku=sku, units=rng.randrange(10, 200, 5))


def run_tool(warehouse, call):
    """The model is told of its mistake, so that it can try again."""
    if call.name not in [each["function"]["name"] for each in TOOLS]:
        return {"error": f"There is no tool {call.name}."}
    try:
        return getattr(warehouse, call.name)(**json.loads(call.arguments))
    except KeyError as error:
        return {"error": f"{error} was not found."}
    except (TypeError, ValueError):
        return {"error": "The arguments do not fit the tool."}


def converse(client, model, warehouse, texts):
    """Yields the request and the response of each model call in one conversation."""
    messages = [{"role": "system", "content": SYSTEM_PROMPT}]
    for text in texts:
        messages.append({"role": "user", "content": text})
        for _ in range(MOST_CALLS):
            request = {"model": model, "messages": [*messages], "tools": TOOLS, **SETTINGS}
            response = client.chat.completions.create(**request)
            yield request, response.to_dict()
            reply = response.choices[0].message
            messages.append(reply.to_dict())
            if not reply.tool_calls:
                break
            for call in reply.tool_calls:
                result = json.dumps(run_tool(warehouse, call.function))
                messages.append({"role": "tool", "tool_call_id": call.id, "content": result})


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("output", type=Path, help="the file that the calls are appended to")
    parser.add_argument("--host", default="http://127.0.0.1:11434/v1", help="its key, if any, goes in AGENT_API_KEY")
    parser.add_argument("--model", default="granite4:350m")
    parser.add_argument("--conversations", type=int, default=130)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    client = OpenAI(base_url=options.host, api_key=os.environ.get("AGENT_API_KEY", "unused"))
    rng = random.Random(options.seed)
    warehouse = Warehouse(rng)
    with options.output.open("a", encoding="utf-8") as log:
        for number in range(1, options.conversations + 1):
            for request, response in converse(client, options.model, warehouse, user_messages(rng, warehouse)):
                line = {"conversation_id": f"{options.seed}-{number}", "request": request, "response": response}
                print(json.dumps(line), file=log, flush=True)
            print(f"Recorded conversation {number} of {options.conversations}.")


if __name__ == "__main__":
    main()
