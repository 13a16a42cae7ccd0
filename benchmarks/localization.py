"""CPU time of location prediction, and of grouping as many sequences as the archive has.

python benchmarks/localization.py FASTA [--model esm] [--chains 150000]
"""

import argparse
import resource
from pathlib import Path
from time import process_time

import numpy as np

from survey.localization.validation import get_rejection_reason
from survey.sequence.families import cluster_sequences
from survey.sequence.fasta import read_fasta
from survey.sequence.residues import AMINO_ACIDS
from survey.workflows.localize import select_classifier


def time_prediction(sequences: list[str], model_name: str) -> None:
    start = process_time()
    model = select_classifier(model_name)
    model.predict_proba(sequences[:1])
    ready = process_time()
    model.predict_proba(sequences)
    rate = len(sequences) / (process_time() - ready)
    length = np.mean([len(sequence) for sequence in sequences])
    print(f"loading {ready - start:.1f} s; {rate:,.2f} sequences a second, {length:.0f} residues")


def simulate_chains(sequences: list[str], count: int) -> list[str]:
    """Pieces of 280 residues with 2%, 20% or 50% of them replaced."""
    rng = np.random.default_rng(0)
    letters = np.frombuffer(AMINO_ACIDS.encode(), dtype=np.uint8)
    chains = []
    for row in rng.integers(len(sequences), size=count):
        chain = np.frombuffer(sequences[row][:280].encode(), dtype=np.uint8)
        replaced = rng.random(len(chain)) < rng.choice([0.02, 0.02, 0.02, 0.2, 0.5])
        chains.append(np.where(replaced, rng.choice(letters, len(chain)), chain).tobytes().decode())
    return chains


def time_clustering(chains: list[str]) -> None:
    start = process_time()
    count = cluster_sequences(chains, 0.3).max() + 1
    print(f"{len(chains):,} simulated chains: {count:,} families in {process_time() - start:.0f} s")
    print("peak memory (ru_maxrss):", resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fasta", type=Path)
    parser.add_argument("--model", default="default")
    parser.add_argument("--chains", type=int, default=0)
    arguments = parser.parse_args()
    records = read_fasta(arguments.fasta)
    proteins = [record.sequence for record in records if not get_rejection_reason(record.sequence)]
    time_prediction(proteins, arguments.model)
    if arguments.chains:
        time_clustering(simulate_chains(proteins, arguments.chains))
