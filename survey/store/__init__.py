"""The DuckDB database: migrations, the single writer, queries."""
