"""One pass a module. `lower_logical.py` is `--lower-logical`, and `stofu-lower-logical` in xdsl-opt."""

import importlib
import pkgutil

from xdsl.passes import ModulePass

from stofu.errors import StofuError, suggestion

PREFIX = "stofu-"


def pass_names() -> list[str]:
    """Subpackages and modules that start with an underscore hold helpers, not passes."""
    modules = (module for module in pkgutil.iter_modules(__path__) if not module.ispkg)
    return [module.name.replace("_", "-") for module in modules if not module.name.startswith("_")]


def pass_class(name: str) -> type[ModulePass]:
    """Imports one pass, named with or without the prefix."""
    name = name.removeprefix(PREFIX)
    if name not in pass_names():
        raise StofuError(f"unknown pass '{name}'{suggestion(name, pass_names())}")
    module = importlib.import_module(f"{__name__}.{name.replace('-', '_')}")
    classes = (each for each in vars(module).values() if isinstance(each, type))
    return next(each for each in classes if getattr(each, "name", "") == PREFIX + name)
