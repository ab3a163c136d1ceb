"""Items that wait in a file."""

import weakref
from contextlib import closing

from recbench.core.item import Conversation, Item, Task
from recbench.core.messages import Message, ToolCall
from recbench.data.items import StoredItems

CALL = {"id": "1", "type": "function", "function": {"name": "find", "arguments": '{"order": 7}'}}
TOOL = {"type": "function", "function": {"name": "find", "description": "Finds.", "parameters": {"type": "object"}}}


def talk(number):
    conversation = Conversation([{"role": "user", "content": f"Where is order {number}?"}], [TOOL])
    reference = Message.from_openai({"role": "assistant", "content": None, "tool_calls": [CALL]})
    return Item(f"talk-{number}", conversation, reference, labels={"turn": number})


def test_a_conversation_comes_back_whole_and_is_not_kept_in_memory():
    with closing(StoredItems()) as stored:
        item = talk(7)
        conversation, number = weakref.ref(item.input), stored.add(item)
        del item
        assert conversation() is None
        loaded = stored.load(number)
    assert (loaded, loaded.sha256, loaded.labels) == (talk(7), talk(7).sha256, {"turn": "7"})


def test_calls_and_equal_results_have_hashes_of_their_own_so_that_finding_one_compares_no_others():
    def messages():
        for number in map(str, range(50)):
            yield Message(role="assistant", tool_calls=(ToolCall(id=number, name="find"),))
            yield Message(role="assistant", tool_calls=(ToolCall(name="find", arguments=f"[{number}]"),))
            yield Message(role="tool", tool_call_id=number, content="ok")

    assert len({*map(hash, messages()), *map(hash, messages())}) == 150


def test_questions_on_one_document_come_together_and_any_other_item_alone():
    class Own(Item):
        """A plugin's class, which pickle cannot find."""

    first, second = "a" * 100, "b" * 100
    contexts = [first, second, "short", first, "short"]
    items = [*(Item(str(at), Task(text, f"q{at}"), "x") for at, text in enumerate(contexts)), talk(1), talk(2)]
    items.append(Own("own", Task(second, "q"), "x"))
    with closing(StoredItems()) as stored:
        numbers = [stored.add(item) for item in items]
        assert list(stored.by_document(numbers)) == [[0, 3], [1, 7], [2], [4], [5], [6]]
        assert [stored.load(number) for number in numbers] == items
