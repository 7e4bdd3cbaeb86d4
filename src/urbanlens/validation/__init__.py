"""Great Expectations suites for each source, and the quarantine of rows that fail them."""
