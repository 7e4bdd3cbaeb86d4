"""The Feast repository: feature definitions, publishing and retrieval."""
