"""A command that reads baskets, and whose help leaves the reading options to that of `ingest`."""

from typing import Any

import click

from paras_db.model.keywords import ReadKeywords

_EPILOG = (
    "It also takes the options for reading the input, such as --id, --item and --separator: "
    "see `paras-db ingest --help`."
)


class ReadingCommand(click.Command):
    """Hides the options of `ReadKeywords`, and ends its help with a pointer to them."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.epilog = _EPILOG
        for parameter in self.params:
            if (
                isinstance(parameter, click.Option)
                and parameter.name in ReadKeywords.__annotations__
            ):
                parameter.hidden = True
