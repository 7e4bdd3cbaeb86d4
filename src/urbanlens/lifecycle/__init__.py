"""Retraining policy, release checks, deployment, rollback and pruning."""
