"""All that differs between the questions that a model can answer."""

from bandwise.tasks.base import Task
from bandwise.tasks.classes import Classes
from bandwise.tasks.genuine import Genuine
from bandwise.tasks.quantities import Quantities

TASKS: dict[str, type[Task]] = {task.name: task for task in (Classes, Quantities, Genuine)}
