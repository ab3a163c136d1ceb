"""The base class of each group of components."""

from recbench.families.base import Family
from recbench.models.base import Model
from recbench.spec.settings import Component
from recbench.systems.base import System

BASES: dict[str, type[Component]] = {base.GROUP: base for base in (Model, System, Family)}
