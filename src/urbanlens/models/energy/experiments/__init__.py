"""The experiments of the energy paper."""
