"""The base class of each group of components."""

from recbench.core.settings import Component
from recbench.families.base import Family
from recbench.models.base import Model
from recbench.systems.base import System

BASES: dict[str, type[Component]] = {base.GROUP: base for base in (Model, System, Family)}
