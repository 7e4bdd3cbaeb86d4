"""Turn source files into the rows, labels, folds and features that a model reads."""
