"""Items, variants and typed fields; feeds; where pictures come from."""
