"""paras-db explore: findings, items and the parameter space as a web page."""

import threading
import webbrowser
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from paras_db.cli.options.common import pass_query_builder
from paras_db.output.terminal import print_stderr
from paras_db.query.builder import QueryBuilder


@click.command("explore")
@pass_query_builder
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    metavar="P",
    default=8642,
    show_default=True,
    help="0 takes any free port.",
)
@click.option("--no-browser", is_flag=True, help="Print the address without opening it.")
def start_explorer(builder: QueryBuilder, port: int, no_browser: bool) -> None:
    """Explore the index in a browser. Only the address that it prints opens the page.

    \b
    paras-db explore
    paras-db explore --port 9000 --no-browser
    """
    from paras_db.explorer import serve_explorer

    def print_url(url: str) -> None:
        click.echo(url)
        print_stderr("The explorer is running at that address. Press Ctrl-C to stop it.")
        if not no_browser:
            _open_browser(url, Path(private_directory))

    with TemporaryDirectory(prefix="paras-db-") as private_directory:
        serve_explorer(builder, port, print_url)


def _open_browser(url: str, private_directory: Path) -> None:
    """Open `url` through a redirect file, as other users can read a token on a command line."""
    redirect_path = private_directory / "explorer.html"
    redirect_path.write_text(f'<meta http-equiv="refresh" content="0; url={url}">')
    # `webbrowser.open` may block until the server has responded.
    threading.Thread(target=webbrowser.open, args=[redirect_path.as_uri()], daemon=True).start()
