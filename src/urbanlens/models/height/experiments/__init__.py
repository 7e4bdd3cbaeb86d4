"""Reproductions of the experiments in Milojevic-Dupont et al. (2020)."""
