"""The review page's jobs, by keyboard in a real browser."""

# ruff: noqa: F811 (imported fixtures are named again as arguments)
import json

from playwright.sync_api import expect

from scoregate_processor.review.windows import WINDOW_ROW_COUNT
from tests.support.audit import build_decision, export_lines, run_audit, store_records
from tests.support.browser import open_page, press_key
from tests.support.events import build_event, write_policy
from tests.support.postgres import db, postgres, sqlite  # noqa: F401
from tests.support.review import expire_events, start_review, store_decided_events

DOCUMENT = "Refunds are paid within 14 days of the return. Gift cards cannot be returned."
RIGHT_ANSWER = "Refunds are paid within 14 days of the return."
WRONG_ANSWER = "🙂 Gift cards cannot be returned. Refunds are paid within 2 days of the return."
MARKUP = "<img src=x onerror=alert(1)></div><script>alert(2)</script>\"'&amp;"


def store_answers(stack, url, **answers_by_event_id):
    trial = {"type": "not-contains", "name": "trial", "value": "Gift", "mode": "audit"}
    policy = write_policy(
        stack.directory / "policy.yaml", thresholds={"min_faithfulness": 0.8}, assertions=[trial]
    )
    events = [
        build_event(event_id, answer, "When is my refund paid?", [DOCUMENT])
        for event_id, answer in answers_by_event_id.items()
    ]
    store_decided_events(stack, url, policy, events)


def read_event_id(page):
    return page.inner_text("h1").split()[-1]


def export_labels(url):
    return {e["event_id"]: e["label"] for e in map(json.loads, export_lines(url, "--labelled"))}


def test_the_queues_are_labelled_by_keyboard_and_only_the_sample_feeds_the_rates(stack, db):
    answers = {"expired": WRONG_ANSWER, "wrong1": WRONG_ANSWER, "right": RIGHT_ANSWER}
    answers |= {"near": "Gift cards cannot be returned.", "wrong2": WRONG_ANSWER}
    store_answers(stack, db, **answers)
    expire_events(stack, 1)
    with open_page(start_review(stack, db)) as page:
        press_key(page, "1")
        assert read_event_id(page) == "wrong2"
        claim = "Refunds are paid within 2 days of the return."
        assert page.locator("#claims mark").all_inner_texts() == [claim, RIGHT_ANSWER]
        assert "2 days, but document 1 has 14 days" in page.inner_text("#claims")
        assert page.locator(".text.answer mark").all_inner_texts() == ["Gift", claim]
        assert page.locator("details mark").all_inner_texts() == [RIGHT_ANSWER]
        assert "When is my refund paid?" in page.inner_text("section")

        press_key(page, "g")
        assert (read_event_id(page), export_labels(db)) == ("wrong1", {"wrong2": "good"})
        assert page.inner_text("#previous").startswith("Previous: good")
        press_key(page, "p")
        page.keyboard.press("x")  # Playwright dismisses the confirmation
        assert export_labels(db) == {"wrong2": "good"}
        page.once("dialog", lambda dialog: dialog.accept())
        press_key(page, "x")
        assert (read_event_id(page), export_labels(db)) == ("wrong2", {})
        press_key(page, "b")
        press_key(page, "s")
        assert page.inner_text("h1") == "Nothing left to review"
        press_key(page, "2")
        assert read_event_id(page) == "near"
        press_key(page, "g")
        press_key(page, "l")
        assert export_labels(db) == {"near": "good", "wrong2": "bad"}
        assert page.locator("#rates").count() == 0

        press_key(page, "3")
        sampled_ids = []
        while page.locator("[data-key=g]").count():
            sampled_ids.append(read_event_id(page))
            assert page.locator("h1 .pill, .current, #checks, dl").count() == 0
            press_key(page, "b" if sampled_ids[-1] == "wrong2" else "g")
        assert sorted(sampled_ids) == ["near", "right", "wrong1", "wrong2"]
        press_key(page, "l")
        _, false_positives, true_positives = page.locator("#rates td").all_inner_texts()
        assert false_positives == "33.3% 1 of 3; 95% interval 6.1% to 79.2%"
        assert true_positives.startswith("100% 1 of 1")

        expire_events(stack, 5)
        for event_id, text in (("right", RIGHT_ANSWER), ("expired", "retention has removed")):
            page.keyboard.type(f"/{event_id}")
            press_key(page, "Enter")
            assert text in page.inner_text("section")


def test_the_list_is_filtered_by_keyboard_and_finds_matches_in_older_windows(stack, sqlite):
    store_answers(stack, sqlite, wrong=WRONG_ANSWER, right=RIGHT_ANSWER)
    newer = [
        build_decision(f"e{n}", at=f"2100-01-01T00:00:00.{n:06}Z") for n in range(WINDOW_ROW_COUNT)
    ]
    store_records(sqlite, decisions=newer)
    with open_page(start_review(stack, sqlite)) as page:
        event_ids = page.locator("#decisions tbody a")
        press_key(page, "o")
        expect(event_ids).to_have_text([f"e{WINDOW_ROW_COUNT - n}" for n in range(51, 101)])
        for key in ("f", "Tab", "Tab", "Tab", *"test@1"):
            page.keyboard.press(key)  # its letters are also keys of the page
        press_key(page, "Enter")
        expect(event_ids).to_have_text(["right", "wrong"])
        page.keyboard.type("jjk")
        press_key(page, "Enter")
        press_key(page, "g")
        expect(page.locator("h1")).to_contain_text("wrong")
        press_key(page, "l")
        page.keyboard.press("1")
        expect(page.locator("h1")).to_contain_text("wrong")
    assert export_labels(sqlite) == {"right": "good"}


def test_queues_skip_what_cannot_be_reviewed_and_a_double_click_labels_once(stack, sqlite):
    store_answers(stack, sqlite, first=WRONG_ANSWER, second=WRONG_ANSWER)
    source = {"topic": stack.cluster.get_topic("responses"), "partition": 0, "offset": 0}
    unreviewable = {
        "replaced": {"source": source},
        "deleted-topic": {"source": source | {"topic": "absent"}},
        "from-file": {},
    }
    newer = [
        build_decision(k, "block", "2100-01-01T00:00:00Z", **v) for k, v in unreviewable.items()
    ]
    older = [build_decision(f"old{n}", "block", source=source) for n in range(500)]
    store_records(sqlite, decisions=newer + older)
    with open_page(start_review(stack, sqlite)) as page:
        press_key(page, "1")
        assert read_event_id(page) == "second"
        # Animations are paused on later pages, so the second click is early on any machine.
        page.add_init_script("onload = () => document.getAnimations().forEach((a) => a.pause())")
        with page.expect_navigation():
            page.click("[data-key=g]")
        box = page.locator("[data-key=g]").bounding_box()
        page.mouse.click(box["x"] + 9, box["y"] + 9)
        press_key(page, "s")
        assert page.inner_text("h1") == "Nothing left to review"
    assert export_labels(sqlite) == {"second": "good"}


def test_text_stays_text_in_light_and_dark(stack, sqlite):
    rules = {"assertions": [{"type": "not-contains", "name": MARKUP, "value": "onerror"}]}
    policy = write_policy(stack.directory / "policy.yaml", **rules)
    event = build_event(
        MARKUP, f"{MARKUP}\n\u202eend\u200f", MARKUP, [MARKUP], metadata={MARKUP: MARKUP}
    )
    store_decided_events(stack, sqlite, policy, [event])
    with open_page(start_review(stack, sqlite)) as page:
        page.fill("[name=reason]", MARKUP)
        press_key(page, "Enter")
        assert page.input_value("[name=reason]") == page.inner_text("#decisions a") == MARKUP
        assert page.locator("main :is(img, script)").count() == 0
        press_key(page, "1")
        texts = page.locator(".text").all_inner_texts()
        assert texts == [MARKUP, f"{MARKUP}\n\\u202eend\u200f", MARKUP]
        assert page.locator("main :is(img, script)").count() == 0
        for scheme, color in (("light", "rgb(255, 255, 255)"), ("dark", "rgb(18, 22, 28)")):
            page.emulate_media(color_scheme=scheme)
            expect(page.locator("body")).to_have_css("background-color", color)
        press_key(page, "b")
    assert export_labels(sqlite) == {MARKUP: "bad"}


def test_a_reviewer_signs_in_to_an_empty_database(stack, sqlite):
    run_audit(sqlite, "migrate")
    (token_path := stack.directory / "token").write_text("right-token\n")
    with open_page(start_review(stack, sqlite, "--token-file", token_path)) as page:
        for token, text in (
            ("wrong", "not this server's token"),
            ("right-token", "No decision is"),
        ):
            page.fill("[name=token]", token)
            press_key(page, "Enter")
            assert text in page.inner_text("main")
        for key in "123":
            press_key(page, key)
            assert page.inner_text("h1") == "Nothing left to review"
