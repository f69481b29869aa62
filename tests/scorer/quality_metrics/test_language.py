from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

from scoregate_scorer.quality_metrics.language import model


def test_threads_that_load_a_language_at_once_get_the_same_object(monkeypatch):
    """With two objects, an answer would be scored as a translation of its context."""
    barrier = Barrier(2, timeout=30)

    def build_language(code):
        barrier.wait()
        return object()

    monkeypatch.setattr(model, "_languages", {})
    monkeypatch.setattr(model, "Language", build_language)
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(model.load_language, ["en", "en"])
    assert first is second
