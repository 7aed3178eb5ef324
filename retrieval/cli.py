"""The `clicksight` command. Each package holds its own commands; they are named here and imported on use."""

import gc
import io
import logging
import os
import sys
import traceback
from collections.abc import Sequence
from importlib.metadata import version

from cyclopts import App, CycloptsError, Parameter

from retrieval.commands.console import printable
from retrieval.errors import InputError

_COMMANDS = {
    "index": ("retrieval.commands.index:index", "Bring the index up to date with a folder of pictures."),
    "search": ("retrieval.commands.search:search", "Find items by text, by picture, or both."),
    "serve": ("retrieval.commands.serve:serve", "Run the HTTP API and the search page."),
    "train": ("training.commands:train", "Learn from clicks and titles; publish if search gets better."),
    "eval": ("retrieval.commands.evaluation:evaluate", "Score and compare on judgments, captions or a log."),
    "report": ("retrieval.commands.report:report", "Say how search is doing with its users."),
    "triplets": ("datagen.commands:triplets", "Write the training set, with its hard negatives."),
    "status": ("retrieval.commands.index:status", "List the generations."),
    "publish": ("retrieval.commands.index:publish", "Make a generation live."),
    "rollback": ("retrieval.commands.index:rollback", "Go back to the previous model, or catalogue."),
    "remove": ("retrieval.commands.index:remove", "Take pictures or items down, at once and for good."),
    "experiment start": ("retrieval.commands.experiments:start", "Interleave a generation's model with the live one."),
    "experiment status": ("retrieval.commands.experiments:status", "Say who wins, and publish a clear winner."),
    "experiment stop": ("retrieval.commands.experiments:stop", "End it."),
    "rules import": ("retrieval.commands.rules:import_rules", "Replace them with those of a table."),
    "rules export": ("retrieval.commands.rules:export", "Write them as a table."),
    "clicks export": ("retrieval.commands.events:export", "Write them as a search log."),
    "clicks erase": ("retrieval.commands.events:erase", "Erase a user's, or old ones."),
    "keywords train": ("training.keywords.commands:train", "Learn from items that have keywords."),
    "keywords suggest": ("retrieval.commands.keywords:suggest", "Suggest keywords for titles and pictures."),
    "keywords eval": ("retrieval.commands.keywords:evaluate", "Score suggestions, before and after training."),
    "demo": ("training.commands:demo", "Run the whole loop on sample pictures."),
}
_GROUPS = {
    "experiment": "Try a model on live traffic.",
    "rules": "Import or export pins, boosts, hidden items and synonyms.",
    "clicks": "Export or erase the recorded searches and clicks.",
    "keywords": "Train, use and score keyword suggestion.",
}

app = App(
    name="clicksight",
    help="Text-to-picture search that learns from its users.",
    version=lambda: version("clicksight"),
    default_parameter=Parameter(negative=(), show_default=False),
    result_action="return_value",
)
for order, (name, (target, summary)) in enumerate(_COMMANDS.items()):
    group, _, command = name.rpartition(" ")
    if group and group not in app:
        app.command(App(name=group, help=_GROUPS[group], sort_key=order))
    (app[group] if group else app).command(target, name=command, help=summary, sort_key=order)


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # cron's locale may be ASCII
    gc.set_threshold(100_000)  # a catalogue is millions of small objects, and none is in a cycle
    log, handler = logging.getLogger("clicksight"), logging.StreamHandler()
    log.addHandler(handler)
    log.propagate = False  # open_clip gives the root logger a handler of its own
    log.setLevel(logging.INFO)
    try:
        code = app(arguments, exit_on_error=False, print_error=False) or 0
        sys.stdout.flush()
        return code
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except CycloptsError as error:
        message, code = f"{error} See `clicksight --help`.", 2
    except InputError as error:
        message, code = str(error), error.exit_code
    except OSError as error:
        cause = f"{error.filename or 'A file'} cannot be used: {error.strerror or error}"
        message, code = f"{cause}; check permissions and free space.", 2
    except KeyboardInterrupt:
        message, code = "Stopped. What was encoded is kept, and the next run goes on from there.", 130
    except Exception as error:  # Python would exit with 1, which a nightly job takes for a regression
        if isinstance(missing := error.__cause__ or error, ModuleNotFoundError):  # as in a server's installation
            message, code = f"This needs {missing.name}, which is not installed; in the clone, run `pip install .`.", 2
        else:
            traceback.print_exc()
            message, code = "This is a fault in Clicksight; please report it with the lines above.", os.EX_SOFTWARE
    finally:
        log.removeHandler(handler)
    print(f"clicksight: {printable(message)}", file=sys.stderr)
    return code
