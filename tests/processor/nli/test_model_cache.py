import json

import pytest
from click.testing import CliRunner

from scoregate_processor.cli import main
from scoregate_processor.nli import model_cache
from scoregate_processor.nli.labels import read_label_indices
from scoregate_schemas.errors import InputError, ScoregateError

LABELS = {"0": "ENTAILMENT", "1": "NEUTRAL", "2": "CONTRADICTION"}


@pytest.fixture
def model_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(model_cache, "user_cache_path", lambda name: tmp_path / "cache")
    monkeypatch.setattr(model_cache, "find_spec", lambda name: True)
    (tmp_path / "model").mkdir()
    (tmp_path / "model/config.json").write_text(json.dumps({"id2label": LABELS}))
    return tmp_path / "model"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_the_order_of_labels_comes_from_the_config(model_directory, encoding):
    (model_directory / "config.json").write_text(json.dumps({"id2label": LABELS}), encoding)
    assert read_label_indices(model_directory / "config.json") == (0, 2)


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ('{"id2label": {"0": "POSITIVE"}}', "has positive"),
        ("{}", "has nothing"),
        ("[", "cannot read"),
    ],
)
def test_non_nli_model_is_rejected(model_directory, config, cause):
    (model_directory / "config.json").write_text(config)
    with pytest.raises(InputError, match=cause):
        model_cache.get_converted_model(str(model_directory))


def test_a_failed_conversion_leaves_nothing_in_the_cache(model_directory):
    with pytest.raises(InputError, match="cannot convert"):
        model_cache.get_converted_model(str(model_directory))
    assert list((model_directory.parent / "cache/nli").iterdir()) == []


def test_error_names_an_unwritable_cache_directory(model_directory):
    (model_directory.parent / "cache").touch()
    with pytest.raises(ScoregateError, match=r"cannot write to .*cache"):
        model_cache.get_converted_model(str(model_directory))


def test_directory_is_converted_again_only_when_it_changes(model_directory, monkeypatch):
    conversions = []
    monkeypatch.setattr(
        model_cache,
        "_convert_in_subprocess",
        lambda _, target: conversions.append(target.mkdir(parents=True)),
    )
    first = model_cache.get_converted_model(str(model_directory))
    second = model_cache.get_converted_model(f"{model_directory}/")
    (model_directory / "model.safetensors").write_text("retrained")
    assert first == second != model_cache.get_converted_model(str(model_directory))
    assert len(conversions) == 2


def test_only_a_converted_directory_works_without_transformers(model_directory, monkeypatch):
    monkeypatch.setattr(model_cache, "find_spec", lambda name: None)
    with pytest.raises(ScoregateError, match="nli extra"):
        model_cache.get_converted_model(str(model_directory))
    (model_directory / "scoregate.onnx").touch()
    assert model_cache.get_converted_model(str(model_directory)) == model_directory


def test_missing_extra_error_names_the_extra_to_install(monkeypatch):
    monkeypatch.setattr("scoregate_processor.cli.nli.find_spec", lambda name: None)
    monkeypatch.setattr(
        "scoregate_processor.cli.options.ServiceOptions.configure_logging", lambda self: None
    )
    result = CliRunner().invoke(main, ["nli"])
    assert result.exit_code == 1
    assert ".[nli]" in result.stderr
