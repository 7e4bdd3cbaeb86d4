"""Submit, schedule and diagnose the pipeline on a Kubeflow cluster."""
