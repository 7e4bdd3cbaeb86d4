"""The experiments of the wellbeing paper."""
