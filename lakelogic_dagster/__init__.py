"""YAML data contracts as Dagster assets: validate, publish the good rows, quarantine the rest."""

import lazy_loader

# The public names are listed in __init__.pyi. Each is imported on first use, so that a script or the
# command line starts without Dagster.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
