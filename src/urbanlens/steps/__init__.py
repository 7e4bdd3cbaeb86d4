"""One function for each step of the pipeline.

Each step runs in a separate process and repeats its imports, so it imports heavy libraries only
after it has determined that it has work to do.
"""
