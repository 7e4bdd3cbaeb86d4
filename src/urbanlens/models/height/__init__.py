"""The height model plug-in, which estimates building height from urban form."""
