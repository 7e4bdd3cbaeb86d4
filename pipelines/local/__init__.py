"""Run the pipeline on this machine, with KFP's local runner."""
