"""Code that models share: the plug-in interface, inputs, boosting and network training."""
