"""Which class is it?"""

from bandwise.tasks.classes.task import Classes

__all__ = ["Classes"]
