"""Sequence embeddings from ESM-2. PyTorch and Transformers are imported only when it is loaded."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from tqdm import tqdm

from survey.errors import SurveyError
from survey.numeric.arrays import FloatArray, IntArray

DEFAULT_WEIGHTS = "facebook/esm2_t12_35M_UR50D"

# Averaged separately, since targeting signals lie at the termini. Model files depend on these.
POOLED_REGIONS = (slice(None), slice(20), slice(-10, None))
MAX_RESIDUES = 1022  # ESM-2 was trained on 1,024 tokens, two of which delimit the sequence
_BATCH_TOKENS = {"cpu": 1024, "accelerator": 16_384}


class EncoderError(SurveyError):
    """ESM-2 cannot be loaded, or is not the model that a classifier was trained with."""


class EsmEncoder:
    """ESM-2 on the GPU if there is one. `weights` is a name on Hugging Face, or a directory."""

    def __init__(self, weights: str) -> None:
        try:
            import torch
            import transformers
        except ImportError as error:
            raise EncoderError(
                "The method esm needs PyTorch and Transformers. Install the extra ionsurvey[esm]: "
                "in a clone, run `uv pip install --editable '.[esm]'`."
            ) from error
        transformers.logging.set_verbosity_error()  # the checkpoint's unused head is no problem
        transformers.logging.disable_progress_bar()
        try:
            config = transformers.AutoConfig.from_pretrained(weights, trust_remote_code=False)
            if config.model_type != "esm":
                raise ValueError(f"its model type is {config.model_type!r}")
            self._tokenizer = transformers.EsmTokenizer.from_pretrained(weights)
            # The other checkpoint format, pytorch_model.bin, is a pickle.
            model: Any = transformers.EsmModel.from_pretrained(
                weights, add_pooling_layer=False, use_safetensors=True, dtype=torch.float32
            )
        except (OSError, ValueError, TypeError) as error:
            raise EncoderError(
                f"Cannot load ESM-2 from {weights!r}: {str(error).partition('\n')[0]} Give "
                "--weights a name on Hugging Face, or a directory with config.json, vocab.txt "
                "and model.safetensors."
            ) from error
        self._device = torch.accelerator.current_accelerator(check_available=True) or "cpu"
        self._model = model.to(self._device).eval().requires_grad_(False)
        self.embedding_size: int = len(POOLED_REGIONS) * config.hidden_size

    def embed_sequences(self, sequences: Sequence[str]) -> FloatArray:
        """Return the embeddings of `sequences`, shape (sequences, embedding_size)."""
        embeddings = np.empty((len(sequences), self.embedding_size), np.float32)
        for rows, batch_embeddings in self.iter_embeddings(sequences):
            embeddings[rows] = batch_embeddings
        return embeddings

    def iter_embeddings(self, sequences: Sequence[str]) -> Iterator[tuple[IntArray, FloatArray]]:
        """Yield indices into `sequences` with their embeddings, in batches of similar length."""
        cropped = [crop_sequence(sequence) for sequence in sequences]
        order = np.argsort([-len(sequence) for sequence in cropped], kind="stable")
        batch_tokens = _BATCH_TOKENS["cpu" if self._device == "cpu" else "accelerator"]
        total = sum(map(len, cropped))
        with tqdm(desc="Embedding", total=total, unit=" residues", delay=1) as progress:
            while len(order):
                rows, order = np.split(order, [batch_tokens // (len(cropped[order[0]]) + 2)])
                batch = [cropped[row] for row in rows]
                yield rows, self._embed_batch(batch)
                progress.update(sum(map(len, batch)))

    def _embed_batch(self, sequences: list[str]) -> FloatArray:
        # Without spaces, the tokenizer merges adjacent letters that it lacks into one token.
        texts = [" ".join(sequence) for sequence in sequences]
        tokens = self._tokenizer(texts, padding=True, return_tensors="pt").to(self._device)
        states = self._model(**tokens).last_hidden_state.cpu().numpy()
        residue_states = [states[row, 1 : len(text) + 1] for row, text in enumerate(sequences)]
        return np.array([
            np.concatenate([residues[region].mean(axis=0) for region in POOLED_REGIONS])
            for residues in residue_states
        ])  # fmt: skip


def crop_sequence(sequence: str) -> str:
    """Shorten `sequence` to MAX_RESIDUES by removing its middle."""
    half = MAX_RESIDUES // 2
    return sequence if len(sequence) <= MAX_RESIDUES else sequence[:half] + sequence[-half:]
