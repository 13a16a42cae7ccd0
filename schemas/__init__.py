"""Numbered SQL migrations, and the statistics as SQL."""
