from bandwise.data import Axis as Axis
from bandwise.data import Cube as Cube
from bandwise.data import InputError as InputError
from bandwise.data import Spectra as Spectra
from bandwise.io import read as read
from bandwise.runtime.model import Model as Model
from bandwise.runtime.model import load as load
from bandwise.runtime.sorting import Sorter as Sorter
from bandwise.workflows.convert import convert as convert
from bandwise.workflows.demo import demo as demo
from bandwise.workflows.evaluate import evaluate as evaluate
from bandwise.workflows.explore import explore as explore
from bandwise.workflows.extract import extract as extract
from bandwise.workflows.finetune import finetune as finetune
from bandwise.workflows.info import info as info
from bandwise.workflows.predict import predict as predict
from bandwise.workflows.record import record as record
from bandwise.workflows.select import select as select
from bandwise.workflows.sort import sort as sort
from bandwise.workflows.study import study as study
from bandwise.workflows.train import train as train
from bandwise.workflows.transfer import transfer as transfer
from bandwise.workflows.tune import tune as tune

__version__: str
