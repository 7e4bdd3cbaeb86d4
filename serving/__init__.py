"""The BentoML service, its launcher and its smoke test."""
