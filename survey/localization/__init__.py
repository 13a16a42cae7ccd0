"""Subcellular location from sequence."""
