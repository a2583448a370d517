"""The built-in mechanisms. Every module here is imported, and so registers its mechanisms."""

import importlib
import pkgutil

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
