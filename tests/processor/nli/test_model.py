"""The real command and the real model. `make test-nli` runs these."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest

from scoregate_processor.nli import DEFAULT_MODEL
from scoregate_processor.nli.model_cache import get_converted_model

pytestmark = [pytest.mark.model, pytest.mark.timeout(900)]

SCOREGATE = [sys.executable, "-m", "scoregate_processor"]
TOKEN = {"VERDICTAN_NLI_TOKEN": "s3cret"}
CONTEXT = (
    "Customers can return items within 30 days of delivery. Refunds are paid to the original card."
    "\n\nSale items cannot be returned. Shipping is free on orders above $50. The warehouse is in "
    "Leeds and was opened by Maria Okafor in 2015. Support is open from Monday to Friday."
)
ANSWER = (
    "You can return items within 30 days of delivery. The refund goes to your original card. "
    "Sale items cannot be returned. Orders above $50 ship for free. The warehouse is in Leeds. "
    "Support is open Monday to Friday."
)


@pytest.fixture(scope="module")
def endpoint():
    command = [*SCOREGATE, "nli", "--port", "0", "--log-format", "json"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, env=os.environ | TOKEN) as service:
        try:
            line = next(line for line in service.stderr if b"serving NLI" in line)
            yield json.loads(line)["endpoint"]
        finally:
            service.terminate()
        assert service.wait(30) == 0


def fetch_entailment(endpoint, hypothesis, premise=CONTEXT, token="s3cret"):
    body = json.dumps({"premise": premise, "hypothesis": hypothesis}).encode()
    with urlopen(
        Request(endpoint, body, {"Authorization": f"Bearer {token}"}), timeout=5
    ) as response:
        return json.load(response)["entailment"]


def test_service_listens_on_loopback_and_requires_its_token(endpoint):
    assert endpoint.startswith("http://127.0.0.1:")
    with pytest.raises(HTTPError, match="401"):
        fetch_entailment(endpoint, ANSWER, token="other")


@pytest.mark.parametrize(
    "answer", [ANSWER, "You can send things back up to 30 days after they arrive.", "Leeds."]
)
def test_a_supported_answer_passes(endpoint, answer):
    assert fetch_entailment(endpoint, answer) > 0.85


@pytest.mark.parametrize(
    "answer",
    [
        "Items can be returned within 60 days.",
        "Customers cannot return items within 30 days of delivery.",
        "Sale items can be returned.",
        "The warehouse was opened by John Smith.",
        "Our director enjoys sailing.",
    ],
)
def test_a_false_claim_scores_low(endpoint, answer):
    assert fetch_entailment(endpoint, answer) < 0.5


@pytest.mark.parametrize(
    "change", [("30", "45"), ("cannot", "can"), ("goes", "does not go"), ("Leeds", "York")]
)
def test_one_false_claim_fails_a_long_answer(endpoint, change):
    assert fetch_entailment(endpoint, ANSWER.replace(*change)) < 0.8


def test_a_long_context_does_not_hide_the_evidence(endpoint):
    filler = " ".join(f"Aisle {n} of the shop holds garden tools." for n in range(3500))
    context = f"{filler}\n\n{CONTEXT}\n\n{filler}"
    assert fetch_entailment(endpoint, "The refund goes to your original card.", context) > 0.85
    assert fetch_entailment(endpoint, "Sale items can be returned.", context) < 0.5


def test_score_is_independent_of_concurrent_requests(endpoint):
    answers = [f"Support is {word} on Monday." for word in ("open", "available", "at hand", "busy")]
    with ThreadPoolExecutor(4) as pool:
        concurrent_scores = list(
            pool.map(lambda answer: fetch_entailment(endpoint, answer), answers)
        )
    assert concurrent_scores == pytest.approx(
        [fetch_entailment(endpoint, a) for a in answers], abs=0.005
    )


def test_the_scorer_takes_its_score_from_the_endpoint(endpoint, tmp_path):
    policy = tmp_path / "policy.yaml"
    policy.write_text(
        "pack: {name: shop, version: 1.0.0}\npolicies: {chain: [quality-scorer]}\n"
        "policy: {quality-scorer: {benchmarks: {nli_entailment: true}}}"
    )
    event = {
        "event_id": "1",
        "request": {"messages": [], "verdictan": {"context_documents": [{"content": CONTEXT}]}},
        "response": {"choices": [{"message": {"role": "assistant", "content": ANSWER}}]},
    }
    output = subprocess.check_output(
        [*SCOREGATE, "score", "--policy", policy],
        input=json.dumps(event).encode(),
        env=os.environ | TOKEN | {"VERDICTAN_NLI_ENDPOINT": endpoint},
    )
    details = json.loads(output)["details"]
    assert details["nli_external"]
    assert details["metrics"]["nli_entailment"] == pytest.approx(
        100 * fetch_entailment(endpoint, ANSWER)
    )


def test_model_with_another_architecture_and_label_order_matches_pytorch(tmp_path, monkeypatch):
    import torch
    from transformers import AutoTokenizer, BertConfig, BertForSequenceClassification, BertTokenizer

    from scoregate_processor.nli.model import CrossEncoder

    torch.manual_seed(0)
    directory, labels = tmp_path / "model", {0: "entailment", 1: "neutral", 2: "contradiction"}
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "sun", "rain"]
    BertTokenizer(vocab={word: n for n, word in enumerate(words)}).save_pretrained(directory)
    sizes = {"hidden_size": 48, "intermediate_size": 48, "num_hidden_layers": 1, "vocab_size": 7}
    model = BertForSequenceClassification(
        BertConfig(id2label=labels, initializer_range=0.2, **sizes)
    )
    model.save_pretrained(directory)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    pairs = [("sun " * 9, "rain"), ("rain " * 8, "sun"), ("sun", "sun")]
    tokenizer, probabilities = AutoTokenizer.from_pretrained(directory), []
    for pair in pairs:
        label_probabilities = (
            model.eval()(**tokenizer(*pair, return_tensors="pt")).logits.softmax(-1)[0].tolist()
        )
        probabilities.append(
            pytest.approx((label_probabilities[0], label_probabilities[2]), abs=0.02)
        )
    assert CrossEncoder(get_converted_model(str(directory)), 1).predict(pairs) == probabilities


def test_a_converted_model_needs_no_network(endpoint, monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    assert (get_converted_model(DEFAULT_MODEL) / "scoregate.onnx").is_file()


def test_unknown_model_gives_a_one_line_error(tmp_path):
    process = subprocess.run([*SCOREGATE, "nli", "--model", tmp_path / "gone"], capture_output=True)
    assert process.returncode == 2
    assert len(process.stderr.splitlines()) == 1
    assert b"is not a directory" in process.stderr
