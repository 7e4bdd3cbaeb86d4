"""The KFP pipeline, and the code that runs it locally or on a Kubeflow cluster."""
