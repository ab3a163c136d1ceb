import json
import random
from pathlib import Path

import pytest

import recbench
from recbench.scorers.checkers import NAMED, make_checker
from tests.support import REPOSITORY


def cases(name):
    return [json.loads(line) for line in Path(__file__).with_name(name).read_text("utf-8").splitlines()]


def disagreements(checker, expected, right, wrong):
    accepted = [reply for reply in [*right, *wrong] if recbench.check(checker, reply, expected)]
    return [reply for reply in right if reply not in accepted], [reply for reply in wrong if reply in accepted]


@pytest.mark.parametrize("name", ["answers.jsonl", "replies.jsonl"])
def test_every_model_labelled_case_gets_its_verdict(name):
    assert [c for c in cases(name) if recbench.check(c["checker"], c["reply"], c["expected"]) != c["correct"]] == []


def test_the_first_versions_keep_their_verdicts():
    for case in cases("answers.jsonl"):
        assert make_checker(case["checker"], "1")(case["reply"], case["expected"]).correct == case["correct"]
    assert make_checker("number", "1")("more than 42", "42").correct
    assert not make_checker("number", "1")("It is red or blue. The answer is 42.", "42").correct
    assert make_checker("exact", "1")("A", "A*").correct


@pytest.mark.parametrize(
    ("checker", "reply", "expected", "correct"),
    [
        ("number", "50-8", "8", False),
        ("number", "50-8 = 42", "42", True),
        ("number", "40, 41, 42", "42", False),
        ("number", "between 41 and 42", "42", False),
        ("number", "1. 41\n2. 42", "42", False),
        ("number", "It is not 42.", "42", False),
        ("number", "Is it 42?", "42", False),
        ("number", "maybe 42", "42", False),
        ("number", "12 m²", "12", True),
        ("number", "3 m s^-1", "3", True),
        ("number", "-$1,234,567.50", "-1234567.5", True),
        ("number", "\\boxed{42}", "42", True),
        ("number", "_42_", "42", True),
        ("number", ".5", "0.5", True),
        ("number", "version 1.2.3", "3", False),
        ("exact", '"Paris."', "paris", True),
        ("exact", "Paris or Rome", "Paris", False),
        ("exact", "5", ".5", False),
        ("exact", "C", "C++", False),
        ("cve", "CVE-2031-4417 (see cve-2031-4417)", "CVE-2031-4417", True),
        ("cve", "It is not CVE-2031-4417", "CVE-2031-4417", False),
        ("arxiv_id", "https://arxiv.org/pdf/2104.12255v2.pdf", "2104.12255", True),
        ("arxiv_id", "2104.12255 and 2104.12256", "2104.12255", False),
        ("arxiv_id", '"To Test or Not to Test, at Scale?" is 2104.12255', "2104.12255", True),
    ],
)
def test_kinds_of_reply(checker, reply, expected, correct):
    assert recbench.check(checker, reply, expected) is correct


def test_the_final_answer_is_found_in_its_working():
    right = [
        "#### Step 1\nHe has 7.\n#### Step 2\nSo 6 * 7 = 42.",
        "#### 1. Count\nHe has 7.\n#### 2. Multiply\nIt makes 42.",
        "6 * 7 = <<6*7=42>>42\n#### 42",
        "**Step 1:** take 6.\n**Step 2:** take 7 of them, which gives 42.",
        "Each has **7**. So 6 × 7 = 42.",
        "The total is **42**. That includes 3 spares.",
        "The total is **42**.\nCheck: 42 - 2 = 40.",
        "42\n\nThere are 6 groups of 7.",
        "Answer: There are 6 boxes. Each holds 7, so there are 42.",
        "Answer: 42. There are 6 boxes of 7.",
        "Answer:\n\n42 pens in 6 boxes",
        "It is 6 boxes.\nFinal answer: She has 42 pens.\nThat is 2 more than Bo.",
        "The answer is 6 × 7 = 42.",
        "The answer is 40 pens + 2 pens = 42 pens.",
        "The answer is 42 because 6 boxes hold 7 each.",
        "The answer is 42, not 41.",
        "Not 41 but 42.",
        "It is 42 (6 × 7).",
        "It is 42 since each of the boxes holds 7.",
        "The answer is 41. Wait, I miscounted: it is 42.",
        "The answer is 41.\nLet me count again.\nThe answer is 42.",
        "\\boxed{42}. This answer is based on 3 assumptions.",
        "I put the answer in \\boxed{}. It is \\boxed{42}",
        "\\[ \\boxed{\\text{42 pens}} \\]\nfrom 6 boxes",
        "$\\mathbf{42}$ pens in 6 boxes, 100% sure",
        "<answer>42</answer> from 6 boxes",
        '{"answer": 42, "confidence": 0.9}',
        "It makes 42. Would you like 3 more examples?",
        "He can't buy half a pen, so he buys **42**.",
        "It might be odd or even, but it is 42.",
        "The number of pupils who did not pass is 42.",
        "It adds up to 42.",
        "She pays $42 over 3 months.",
        "0.7 hours, or 42 minutes",
        "1. Take 6 boxes.\n2. That makes 42 pens.\n3. Done.",
        "x => 42",
        "<reasoning>41?</reasoning>42",
        "答案：**42**个，共6盒",
        "\\boxed{42}\n\nOrder doesn't matter for the 6 boxes.",
        "The answer is 42. Originally she had 16 pens.",
        "The answer is 42.\n\nWait, let me verify: 42 - 2 = 40. Yes.",
        "Here is how to get the answer:\n\n1. She has 6 boxes.\n2. Each holds 7.\n\nShe has 42 pens.",
        "Answer: 6 boxes are full. Each holds 7. So she has 42.",
        "I first thought the answer is 40. But 6 × 7 = 42.",
        "Each box has **7** pens and there are **6** boxes.\n\nShe has 42 pens.",
        "**Day 1**: 20 pens\n**Day 2**: 22 pens\n\nShe has 42 pens.",
        "He needs **42** days.\n\n*Note: this assumes 30-day months.*",
        "There are **42 pens** in total.\n\nShe has 3 × 2 = 6 boxes, each of 7 pens.",
        "**42**\n\nExplanation: there are 6 rows of 7, so each of the 2 people gets 21.",
        "The most boxes that could be filled is **42**.",
        "The total comes up to \\boxed{42}.",
        "She must buy at least \\boxed{42} tickets.",
        "She has **42 pens**.\n\nHere's the breakdown:\n- Start: 30\n- Bought: 30 + 14 = 44\n- Gave away: 2",
        "She makes $42.\n\nConfidence: 95%",
        "The angle is \\boxed{42^\\circ}",
        "<answer>42</answer>\n<reasoning>6 × 7</reasoning>",
        "\\href{a} Answer: 42",
    ]
    wrong = [
        "The answer is 41 because 6 × 7 = 42.",
        "6 × 7 = 42. The answer is 41.",
        "6 × 7 = 42. \\boxed{\\text{none}}",
        "6 × 7 = 42.\nAnswer: unknown",
        "6 × 7 = 42. So it cannot be determined.",
        "The answer is 42. Actually, it is 43.",
        "The answer is 42. Or maybe 43.",
        "The answer is 41. Or 42.",
        "It is 42. No, that is wrong.",
        "The answer is 41, not 42.",
        "The answer is 41. Orange trees number 42.",
        "The answer is 41. Alternatively, the answer is 42.",
    ]
    assert disagreements("number", "42", right, wrong) == ([], [])


def test_a_hedge_a_bound_or_a_denial_is_no_answer():
    wrong = [
        *("42 or 43", "41 or 42", "Either 42 or 43.", "41 pens or 42 pens", "42 (or 43)", "41, maybe 42", "41-42"),
        *("**41** or **42**", "\\boxed{41} or \\boxed{42}", "x = \\boxed{41} or x = \\boxed{42}", "\\boxed{42, 43}"),
        *("The answer is 42 or 43.", "Answer: 42 or 43", "#### 42 or 43", "The answer is probably 42.", "41或42"),
        *("Maybe the answer is **42**", "The answer is 42?", "from 41 to 42", "41\n42", "42\n43", "- 41\n- 42"),
        *("A) 41\nB) 42", "It is 41. It is 42.", "I don't know if it is 42", "It could be 42."),
        *("at least 42", "at most 42", "over 42", "under $42", "up to 42", "42 or more", "42+", "42 pens or fewer"),
        *(
            "> 42",
            "≥42",
            "x \\le 42",
            "\\boxed{x > 42}",
            "greater than or equal to 42",
            "The answer is more than **42**",
        ),
        *("It isn't 42", "The answer is not 42.", "It cannot be 42.", "42 is not correct", "42 is not the answer"),
        *("\\boxed{42} is wrong", "42 pens is incorrect", "I could not find code 42.", "x \\neq 42", "no more than 42"),
        *("more than about 42", "upwards of 42", "almost 42", "The log doesn't have error 42.", "42 was ruled out."),
        *("\\boxed{42!}", "\\boxed{42x}", "\\boxed{\\log_2 42}", "3 out of 42", "42 millones", "42B", "\\boxed{- 42}"),
    ]
    assert disagreements("number", "42", [], wrong) == ([], [])


@pytest.mark.parametrize(
    ("expected", "right", "wrong"),
    [
        ("0.375", ["3/8", "\\dfrac{3}{8}", "\\frac38", "⅜", "0,375", "$\\tfrac{3}{8}$."], ["3/80", "-3/8", "3 - 8"]),
        ("3.5", ["3 1/2", "3\\frac{1}{2}", "3 ½", "3 and 1/2", "7/2", "٣٫٥", "３．５", "3{,}5"], ["31/2", "3:5"]),
        ("-0.5", ["-\\frac{1}{2}", "\\frac{-1}{2}", "-1/2", "−½", "negative 0.5", "$-0.50"], ["1/2", "1 minus 0.5"]),
        ("\\frac{1}{3}", ["1/3", "2/6"], ["0.333", "1", "3"]),
        (
            "3",
            ["3 km/h", "$3/hour", "3!", "3rd", "Rs. 3"],
            ["3π", "3\\pi", "3^2", "2^3", "2^{3}", "√3", "3√2", "3 + x"],
        ),
        ("3", [], ["\\frac{x}{3}", "\\frac{3}{x}", "\\frac{1+2}{3}", "\\log 3", "\\binom{5}{3}", "x_3", "K3", "2:3"]),
        ("3", [], ["1/2/3", "2 * 3", "2*3", "2x3", "2 x 3", "5 -3", "x - 3", "\\sqrt[3]{5}", "0.\\overline{3}", "3/0"]),
        ("4000000", ["4 \\times 10^{6}", "4×10⁶", "4 x 10^6", "4 \\cdot 10^6", "4e6", "4M", "$4m", "400万"], ["4 m"]),
        ("4000000", ["4 Million", "4.000.000", "4 000 000", "4\\,000\\,000", "40,00,000", "4{,}000{,}000"], ["4,000"]),
        ("4000000", ["\\boxed{4 \\text{ million}}", "**4** million", "4\u202f000\u202f000", "4’000’000"], []),
        ("4", ["4 kg", "4km", "4 m", "4m"], ["4 thousand", "4K", "$4B", "4bn", "4 hundred", "4万", "**4** million"]),
        ("-40", ["-€40", "−\\$40", "minus $40", "It is -40°C.", "**-40**", "__-40__", "x = -40", "答案是-40"], ["40"]),
        ("1024", ["2^10", "2^{10}", "1,024", "١٠٢٤"], ["1.024"]),
    ],
)
def test_a_number_is_read_whole(expected, right, wrong):
    assert disagreements("number", expected, right, wrong) == ([], [])


def test_the_question_tells_an_answer_from_its_context():
    mugs = make_checker("number", question="What do 12 mugs cost?")
    assert [mugs("She pays $54 for the 12 mugs.", each).correct for each in ("54", "12")] == [True, False]
    dozens = make_checker("number", question="How many dozens of eggs?")
    assert [dozens("7 dozen", "7").correct, recbench.check("number", "7 dozen", "7")] == [True, False]


def test_an_id_is_judged_in_its_final_answer():
    a, b = "CVE-2031-4417", "CVE-2031-9002"
    right = [
        f"It is either {a} or {b}. The first fits the vendor. Answer: {a}",
        f"It could be {a} or {b}. The advisory matches {a}.",
        f"{b} is not the one. It is {a}.",
        f"It is **{a}**, which replaced {b}.",
        f"{a} allows a crash or a takeover.",
    ]
    wrong = [
        f"{b} affects X.\n{a} affects Y.",
        f"- {b}\n- {a}",
        f"{a} or another",
        f"{b} and {a}",
        f"{a} does not apply",
    ]
    assert disagreements("cve", a, right, wrong) == ([], [])


def test_a_letter_is_read_in_any_dress():
    right = [
        *(
            "c",
            "(c)",
            "[C]",
            "C.",
            "C: 7",
            "C. 7",
            "c) 7",
            "Ｃ",
            "Option C",
            "Answer: c",
            "\\boxed{\\text{(C)}}",
            "答案是C",
        ),
        *("\\boxed{c}", "__C__", "**C. Vitamin B**", "C) Vitamin B", "I think it is C.", "A prime is wanted, so C."),
        *("The correct option is (C) 7, as B is even.", "C\n\nA and B are even.", "The answer is C, not B."),
        "A. 4 is even.\nB. 6 is even.\nC. 7 is prime.\nD. 9 is a square.\nSo the answer is C.",
        "It is either B or C. B is even. Therefore C.",
    ]
    wrong = [
        *("", "B", "B. Vitamin C", "B or C", "C or D", "(B) and (C)", "B, C", "B/C", "C/D", "Not C", "C is wrong"),
        *("Maybe C", "Is it C?", "Cat", "20°C", "C++", "A. 4\nB. 6\nC. 7", "C. 7\nD. 9", "The answer is C or D."),
        "(B) is even. Now look at the next one. Option (C) is odd. Next we have to see whether",
    ]
    assert disagreements("choice", "C", right, wrong) == ([], [])
    assert disagreements("choice", "A", ["A", "A is right.", "The answer is A because"], ["A dog barks."]) == ([], [])


def test_contains_wants_the_whole_answer():
    assert disagreements("contains", "308", ["It is 308.", "(308)", "308, I think"], ["1,308", "308.5", "-308"]) == (
        [],
        [],
    )
    assert disagreements("contains", "rich", ["He is RICH!"], ["Zürich", "richer", "<think>rich"]) == ([], [])
    assert disagreements("contains", "東京", ["首都は東京です"], ["京都"]) == ([], [])
    assert disagreements("contains", "A*", ["She got an A* in it."], ["She got an A in it."]) == ([], [])


def test_exact_takes_off_pairs_and_keeps_symbols():
    assert disagreements("exact", "A*", ["**A***", "`A*`.", "a*"], ["A", "**A**", "A**"]) == ([], [])
    assert disagreements("exact", "Oslo", ["**Oslo.**", "*Oslo*", "Oslo**", "“Oslo”"], ["Oslo*", ""]) == ([], [])
    assert disagreements("exact", '12"', ['12"'], ["12"]) == ([], [])


def test_regex_finds_the_answers_pattern_or_extracts_with_its_own():
    assert disagreements("regex", r"\bK\d\b", ["Pier K4."], ["Pier K41.", "k4", "<think>K4"]) == ([], [])
    extracting = make_checker("regex", pattern=r"pier (\w+)")
    assert [extracting("Not pier K1 but pier K4.", each).correct for each in ("K4", "K1")] == [True, False]
    with pytest.raises(recbench.UsageError, match="not a regular expression"):
        recbench.score("regex", "x", "(")


def test_a_graded_score_is_correct_only_at_one():
    assert recbench.score("f1", "the Harbour Lions won it", "Harbour Lions") == pytest.approx(2 / 3)
    assert not recbench.check("f1", "the Harbour Lions won it", "Harbour Lions")
    assert recbench.check("f1", "the Harbour Lions", "Harbour Lions")


@pytest.mark.parametrize("checker", NAMED)
def test_any_reply_gets_a_score(checker):
    pieces = [
        *"0123456789{}()[]$%*_^/.,:-+e \n⟦⟧½²万?AC",
        "\\frac",
        "\\boxed{",
        "\\sqrt",
        "\\",
        "####",
        "Answer:",
        " or ",
    ]
    rng = random.Random(checker)
    for _ in range(600):
        reply = "".join(rng.choices(pieces, k=rng.randrange(14)))
        assert 0 <= recbench.score(checker, reply, "C" if checker == "choice" else "42") <= 1


def test_an_options_own_text_is_no_hedge():
    right = [
        *(
            "C. Cannot be determined",
            "The answer is (C) Not enough information.",
            "C) A and B only",
            "answer: c) paris",
        ),
        "**C. Paris**\n\nWhy the others are wrong:\n- **A. London** is in the UK.\n- **B. Rome** is in Italy.",
        *("C is the right answer; B is a common mistake.", "C is not a mammal.", "The answer is c because it is odd."),
        *("Answer: C\n\nActually, option A is a common misconception.", "Correct answer: C\n\nIncorrect answer: A"),
    ]
    assert disagreements("choice", "C", right, ["Vitamin C", "(C) 7 or (D) 9"]) == ([], [])
    assert disagreements("choice", "A", ["Option A gives it.", "I choose A here."], []) == ([], [])


def test_every_reply_that_a_release_misread_gets_its_score():
    found = [json.loads(line) for line in (REPOSITORY / "tests/cases/replies.jsonl").read_text("utf-8").splitlines()]
    for case in found:
        checker, texts = case["checker"], (case["reply"], case["expected"])
        assert recbench.score(checker, *texts) == pytest.approx(case["score"]), case
        released = make_checker(checker, "2" if checker in ("exact", "number") else "1")
        assert released(*texts).value != pytest.approx(case["score"]), case
        if checker == "f1":
            assert recbench.score("squad_f1", *texts) == released(*texts).value


@pytest.mark.parametrize(
    ("reply", "expected", "score"),
    [
        ("กรุงเทพครับ", "กรุงเทพ", 0.8),
        ("서울입니다", "서울", 4 / 7),
        ("タワーです", "タワー", 0.75),
        ("ວຽງຈັນ", "ວຽງ", 0.75),
        ("ལྷ་ས་ཡིན།", "ལྷ་ས", 0.8),
        ("用iPhone 15拍的", "iPhone 15", 4 / 7),
        ("二十", "十二", 0.5),
        ("上海", "北京", 0),
        ("जयपुर में", "जयपुर", 2 / 3),
        ("Lions Harbour", "Harbour Lions", 1),
        ("Oslo，Rome", "Oslo, Rome", 1),
        ("¡Madrid!", "Madrid", 1),
        ("Paris—France", "Paris, France", 1),
        ("the U.S.", "US", 1),
        ("−7", "-7", 1),
        ("是-7度", "7度", 0.4),
        ("-$40", "40", 0),
        (".5", "5", 0),
        (".5", "0.5", 1),
        ("2,75", "27,5", 0),
        ("٢٫٧٥", "2.75", 1),
        ("1/2", "12", 0),
        ("$1,250.50.", "1250.50", 1),
        ("1.234,5", "1,234.5", 1),
        ("(2,340)", "-2340", 1),
        ("(1995)", "1995", 1),
        ("10–20", "10-20", 1),
        ("5%-10%", "5-10%", 1),
        ("10 -20", "10 - 20", 1),
        ("1990年-1995年", "1990年 1995年", 1),
        ("2024/03/04", "2024-03-04", 1),
        ("3/4", "3-4", 0),
        ("10^3", "10-3", 0),
        ("2024-03-05", "2024-03-04", 0),
        ("COVID-19", "covid19", 1),
        ("- 7", "7", 1),
        ("A.", "A", 1),
        ("The", "A", 0),
        ("<think>A", "A", 0),
        ("", "?", 0),
        ("+", "+", 1),
        ("Yes.", "True", 1),
    ],
)
def test_f1_counts_the_words_and_numbers_of_any_script(reply, expected, score):
    assert recbench.score("f1", reply, expected) == pytest.approx(score)


@pytest.mark.parametrize("checker", ["exact", "contains", "f1"])
def test_the_full_stops_and_quotes_of_any_script_are_no_part_of_an_answer(checker):
    dressed = [f"Oslo{stop}" for stop in "।॥۔։።។။།｡．᠃"]
    dressed += [f"{pair[0]}Oslo{pair[1]}" for pair in ("《》", "〈〉", "『』", "【】", "‹›", "»«", "‚‘", "„”", "＂＂")]
    assert disagreements(checker, "Oslo", dressed, ["Rome।", "।", ""]) == ([], [])
    assert [each for each in dressed if not recbench.check(checker, "Oslo", each)] == []


def test_the_marks_of_other_scripts_keep_their_meaning():
    assert disagreements("exact", "Oslo", [], ["Oslo؟", "Oslo？", "Oslo، Rome"]) == ([], [])
    assert disagreements("number", "42", ["उत्तर 42।", "42。共6盒。答案是42", "४२।"], ["42؟", "41، 42"]) == ([], [])
    right, wrong = ["是7度", "3，7", "3、7", "共3。7个", "3年-7年", "7—the last"], ["是-7度", "4．7", "7，000"]
    assert disagreements("contains", "7", right, wrong) == ([], [])


def test_an_amount_in_brackets_is_negative_and_an_aside_is_not():
    negative = [
        *("(2340)", "($2,340)", "**(2,340)**", "\\boxed{(2,340)}", "Net income was (2,340).", "（2,340）"),
        *("It fell to €(2.340,00)", "$(2.34) thousand", "($2.34 thousand)", "The sum:\n(2,340)", "#### (2,340)"),
    ]
    positive = [
        "The total rose (2340).",
        "It is 2,340 (2340).",
        "\\(2340\\)",
        "Sales grew ($2,340).",
        "2340 pens (5.5%)",
    ]
    assert disagreements("number", "-2340", [*negative, "(-2,340)"], positive) == ([], [])
    assert disagreements("number", "2340", positive, negative) == ([], [])
    assert disagreements("number", "(2,340)", ["-2340", "(2,340)"], ["2340"]) == ([], [])
    assert disagreements("number", "3", ["(3)", "Answer: (3)"], ["$(3)", "(3%)"]) == ([], [])
    assert disagreements("number", "-3", ["(3)", "(3)%"], ["3", "Option (3)"]) == ([], [])


@pytest.mark.parametrize(
    ("checker", "first", "last"),
    [
        ("choice", "A", "D"),
        ("number", "41", "42"),
        ("cve", "CVE-2031-4417", "CVE-2031-9002"),
        ("arxiv_id", "2104.12255", "2104.12256"),
        ("one_of", "Ada", "Bo"),
        ("symbol", "load", "dump"),
    ],
)
def test_the_last_of_several_markers_counts_and_a_list_is_no_answer(checker, first, last):
    check = make_checker(checker, **({} if checker in NAMED else {"names": [first, last]}))
    for form in ("Answer: %s\n", "The answer is %s.\n\n", "**Final answer: %s**\n", "\\boxed{%s}\n", "答案: %s।"):
        reply = form % first + form % last
        assert [check(reply, each).correct for each in (first, last)] == [False, True], reply
    lists = ["%s\n%s", "Answer:\n- %s\n- %s", "Possible answer: %s\nPossible answer: %s", "Answer: %s or %s"]
    for form in (*lists, "- Answer: %s\n- Answer: %s", "Maybe the answer is %s.\nMaybe the answer is %s."):
        assert not any(check(form % (first, last), each).correct for each in (first, last)), form


@pytest.mark.parametrize("checker", ["exact", "contains", "f1"])
def test_yes_and_no_answer_a_question_of_true_or_false(checker):
    yes, no = ["Yes", "**yes.**", "_Yes_", "TRUE", "是的。", "<think>No.</think>Yes"], ["No.", '"no"', "False", "Nein"]
    neither = ["No idea", "Yes or no", "Yes/No", "Yesterday", "No?", "There is no way to tell.", "1", ""]
    assert disagreements(checker, "true", yes, no + neither) == ([], [])
    assert disagreements(checker, "FALSE", no, yes + neither) == ([], [])
    assert disagreements(checker, "yes", yes, no) == ([], [])
    assert not any(recbench.check(checker, "Yes", each) for each in ("true story", "1", "Oslo", "Ja"))


def test_yes_is_true_in_a_sentence_a_lookup_and_an_extracted_answer():
    assert disagreements(
        "contains", "false", ["No, it is shut.", "Answer: No"], ["Yes, no doubt.", "No. 5 is open."]
    ) == ([], [])
    value = make_checker("value", rivals=["false"], question="Is 7 open?", key="7")
    assert [value(each, "true").correct for each in ("Yes", "No", "Yes, false")] == [True, False, False]
    assert make_checker("regex", pattern=r"<(\w+)>")("So <yes>", "true").correct


@pytest.mark.parametrize(
    ("reply", "expected", "is_right"),
    [
        ("salt marsh", "the salt marsh", True),
        ("The herons of this coast nest in the salt marsh.", "the salt marsh", True),
        ("Rain, lack of sun, and cold soil.", "rain, the lack of sun and cold soil", True),
        ("pay as you go", '"pay as you go" (PAYG)', True),
        ("marsh", "the salt marsh", False),
        ("20 to 40 thousand birds", "20 to 30 thousand birds", False),
        ("The coast is long and flat. " * 5 + "Herons nest in the salt marsh.", "the salt marsh", False),
        ("<think>the salt marsh?</think>In the dunes.", "the salt marsh", False),
        ("二十", "十二", False),
        ("", "A", False),
    ],
)
def test_a_short_answer_counts_as_a_phrase_or_a_sentence_but_not_in_a_copied_passage(reply, expected, is_right):
    assert make_checker("short_answer")(reply, expected).value == is_right
