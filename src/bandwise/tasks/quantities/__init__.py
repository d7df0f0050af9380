"""How much of something does it hold?"""

from bandwise.tasks.quantities.task import Quantities

__all__ = ["Quantities"]
