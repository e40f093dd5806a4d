"""NumPy's signatures, mapped onto the front end. Each module registers one family of functions as it is imported."""

import importlib
import pkgutil

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
