"""The method `esm`: a small classifier over embeddings from the ESM-2 language model."""
