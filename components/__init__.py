"""KFP components. Each one connects a step to the pipeline's artifacts, and does nothing else.

KFP runs a component from its source text, so each one has its imports in its body. A function's
name is the name of its task in the Kubeflow UI.
"""
