"""The HTML reports of runs and experiments, the history page, and Prometheus metrics."""
