"""The decorator that turns a function into a KFP component."""

from kfp import dsl

# Each cluster task overrides the image. The local runner ignores it, but warns unless its name
# contains "python".
component = dsl.component(base_image="urbanlens:python-cpu", install_kfp_package=False)
