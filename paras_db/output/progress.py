"""Progress bars on stderr for the stages of a long job."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TaskID, TextColumn, TimeElapsedColumn

from paras_db.runtime.progress import ProgressCallback, ignore_progress


@contextmanager
def show_progress_bars() -> Iterator[ProgressCallback]:
    """Yield a callback that draws one bar for each stage, or nothing if stderr is no terminal."""
    console = Console(stderr=True, highlight=False)
    if not console.is_terminal:
        yield ignore_progress
        return
    display = Progress(
        SpinnerColumn(finished_text="✓"),
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TimeElapsedColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
    )
    task_by_stage: dict[str, TaskID] = {}

    def update_progress(stage: str, fraction: float | None) -> None:
        for finished_stage in task_by_stage.keys() - {stage}:
            display.update(task_by_stage[finished_stage], total=1, completed=1)
        if stage not in task_by_stage:
            task_by_stage[stage] = display.add_task(stage, total=None)
        if fraction is not None:
            display.update(task_by_stage[stage], total=1, completed=fraction)

    with display:
        yield update_progress
