"""The method `esm`, on the smallest ESM-2. One test needs the shipped head's own weights."""

import json
import os
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from survey.cli.commands.localize import app
from typer.testing import CliRunner

from survey.errors import SurveyError
from survey.localization.esm.encoder import EncoderError, EsmEncoder, crop_sequence
from survey.localization.methods import Method
from survey.sequence.residues import AMINO_ACIDS
from survey.workflows.localize import select_classifier

SMALLEST_MODEL = "facebook/esm2_t6_8M_UR50D"


def invoke_json_command(*arguments):
    arguments = [*map(str, arguments), "--format", "json"]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


@pytest.fixture(scope="module")
def weights():
    if not find_spec("transformers"):
        pytest.skip("needs the extra ionsurvey[esm]")
    from huggingface_hub import snapshot_download

    return snapshot_download(SMALLEST_MODEL, allow_patterns=["*.json", "*.txt", "*.safetensors"])


@given(st.integers(1, 3000))
def test_crop_sequence_keeps_both_termini(length):
    sequence = "".join(np.random.default_rng(length).choice(list(AMINO_ACIDS), length))
    cropped = crop_sequence(sequence)
    assert len(cropped) == min(length, 1022)
    assert (cropped[:500], cropped[-500:]) == (sequence[:500], sequence[-500:])


def test_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(EncoderError, match=r"ionsurvey\[esm\]"):
        select_classifier(method=Method.ESM).predict_proba([AMINO_ACIDS * 2])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "fragment", "method": Method.ESM}, "has the method fragment"),
        ({"weights": SMALLEST_MODEL}, "applies to --method esm"),
        ({"method": Method.PAPER}, "no model 'paper'"),
    ],
)
def test_select_classifier_rejects_conflicting_options(options, message):
    with pytest.raises(SurveyError, match=message):
        select_classifier(**options)


def test_batched_embedding_matches_transformers(weights):
    from transformers import pipeline

    sequences = [AMINO_ACIDS * 2, "MJJXBZUO" + AMINO_ACIDS * 5, AMINO_ACIDS[::-1] * 3]
    embeddings = EsmEncoder(weights).embed_sequences(sequences)
    extract_features = pipeline("feature-extraction", weights, device="cpu")
    for sequence, embedding in zip(sequences, embeddings, strict=True):
        states = np.array(extract_features(" ".join(sequence)))[0, 1:-1]
        expected = [part.mean(axis=0) for part in (states, states[:20], states[-10:])]
        assert embedding == pytest.approx(np.concatenate(expected), abs=1e-3)


@pytest.mark.parametrize("location_count", [2, 3])
def test_trained_head_predicts_new_proteins(weights, write_labeled_fasta, tmp_path, location_count):
    model, fasta = tmp_path / "head.npz", write_labeled_fasta([10] * location_count)
    invoke_json_command("train", fasta, "--method", "esm", "--weights", weights, "-o", model)
    fasta = write_labeled_fasta([2] * location_count, seed=1)
    fasta.write_text(fasta.read_text() + ">gene\n" + "ATGC" * 30)
    *rows, gene = invoke_json_command("predict", fasta, "--model", model)
    locations = [f"location{index}" for index in range(location_count)]
    assert list(gene) == ["id", "location", "probability", *locations]
    assert gene["location"] is None
    assert [row["location"] for row in rows] == sorted(locations * 2)


def test_command_uses_all_cores_and_prints_no_leak_warning(weights, write_labeled_fasta):
    code = """
import atexit, sys
atexit.register(lambda: print(sys.modules["torch"].get_num_threads()))
from survey.cli.main import main
main()
"""
    arguments = ["localize", "predict", write_labeled_fasta([1]), "--method", "esm"]
    environment = {name: value for name, value in os.environ.items() if "THREADS" not in name}
    default_thread_count = subprocess.check_output(
        [sys.executable, "-c", "import torch; print(torch.get_num_threads())"], env=environment
    )
    result = subprocess.run(
        [sys.executable, "-c", code, *arguments, "--weights", weights],
        env=environment, capture_output=True, check=False,
    )  # fmt: skip
    assert result.stdout == default_thread_count
    assert result.stderr.decode().splitlines()[-1].endswith("run `localize train` with these.")


def test_shipped_head_predicts_well_known_proteins(weights):
    """Human insulin, histone H4 and COX8A, the last with a mitochondrial presequence."""
    sequences = {
        "Extracellular": "MALWMRLLPLLALLALWGPDPAAAFVNQHLCGSHLVEALYLVCGERGFFYTPKTRREAEDLQVGQVELGGGPG"
        "AGSLQPLALEGSLQKRGIVEQCCTSICSLYQLENYCN",
        "Nucleus": "MSGRGKGGKGLGKGGAKRHRKVLRDNIQGITKPAIRRLARRGGVKRISGLIYEETRGVLKVFLENVIRDAVTYTEHAKR"
        "KTVTAMDVVYALKRQGRTLYGFGG",
        "Mitochondrion": "MSVLTPLLLRGLTGSARRLPVPRAKIHSLPPEGKLGIMELAVGLTSCFVTFLLPAGWILSHLETYRRPE",
    }
    classifier = select_classifier(method=Method.ESM)
    probabilities = classifier.predict_proba(list(sequences.values()))
    assert classifier.locations[probabilities.argmax(axis=1)].tolist() == list(sequences)


def test_shipped_head_rejects_other_weights(weights, tmp_path):
    for source, message in [(weights, "trained with"), (str(tmp_path), "Cannot load ESM-2")]:
        with pytest.raises(EncoderError, match=message):
            select_classifier("esm", weights=source).predict_proba([AMINO_ACIDS * 2])
