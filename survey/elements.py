"""The classes that a site can be assigned to."""

from typing import Final

import numpy as np

from survey.numeric.arrays import Array, IntArray

WATER: Final = "water"
OXYANION: Final = "oxyanion"  # a sulfate or phosphate that was built as one atom
UNKNOWN: Final = "UNX"  # deposited as an atom of unknown element

IONS: Final = ("Na", "Mg", "Cl", "K", "Ca", "Mn", "Fe", "Co", "Ni", "Cu", "Zn", "Cd", "Br", "I")
MONATOMIC_CLASSES: Final = (WATER, *IONS)
# Model files store parameters in this order, so new classes can only be appended.
CLASSES: Final = (*MONATOMIC_CLASSES, OXYANION)

HALIDES: Final = ("Cl", "Br", "I")
TRANSITION_METALS: Final = ("Mn", "Fe", "Co", "Ni", "Cu", "Zn", "Cd")
METALS: Final = tuple(ion for ion in IONS if ion not in HALIDES)
GROUPS: Final = {"halide": HALIDES, "transition_metal": TRANSITION_METALS}  # hard to distinguish

PROBABILITY_COLUMNS: Final = tuple(f"p_{name.lower()}" for name in CLASSES)
_CLASS_INDICES = {name: index for index, name in enumerate(CLASSES)}


def get_class_indices(labels: Array) -> IntArray:
    """Return the index in CLASSES of each of `labels`, or -1 for a label that is not a class."""
    indices, rows = np.zeros(len(labels), np.int8), np.flatnonzero(labels != WATER)
    indices[rows] = [_CLASS_INDICES.get(label, -1) for label in labels[rows].tolist()]
    return indices
