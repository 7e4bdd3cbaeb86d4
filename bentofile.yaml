service: urbanlens.serving.service:Urbanlens
include:
  [/src/, /components/, /feature_repo/, /pipelines/, /serving/, /pyproject.toml, /README.md, /LICENSE]
exclude: [__pycache__/, "*.egg-info/"]
python:
  packages: [./src]
  lock_packages: false
