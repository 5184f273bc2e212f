"""`lakelogic init`: a starter project."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from lakelogic_dagster.cli.exit_codes import exit_codes
from lakelogic_dagster.errors import LakeLogicError

_TEMPLATES = Path(__file__).with_name("starter_files")
# Files that tools would otherwise take for this package's own carry it.
_DISGUISE = ".txt"

commands = typer.Typer()


@commands.command()
def init(
    folder: Annotated[Path, typer.Argument(help="Where to write it. No file there is replaced.")] = Path(),
) -> None:
    """Write a starter project: bronze, silver and gold contracts, sample data, and Dagster definitions."""
    with exit_codes():
        written = _write(folder)
    typer.echo("\n".join(f"wrote {file}" for file in written))
    move = "" if folder == Path() else f"cd {shlex.quote(str(folder))}\n  "
    typer.echo(f"\nNext:\n  {move}lakelogic run --contract contracts --materialize")
    typer.echo("  dg dev --workspace workspace.yaml")


def _write(folder: Path) -> list[Path]:
    files = {
        folder / str(template.relative_to(_TEMPLATES)).removesuffix(_DISGUISE): template
        for template in sorted(_TEMPLATES.rglob("*"))
        if template.is_file()
    }
    try:
        # A new repository usually has these two, and the project runs without ours.
        optional = (folder / "README.md", folder / ".gitignore")
        files = {
            file: template for file, template in files.items() if not (file in optional and file.exists())
        }
        if taken := [str(file) for file in files if file.exists() or file.is_symlink()]:
            raise LakeLogicError(f"{', '.join(taken)}: already there. Give a folder that is new or empty.")
        for file in files:
            file.parent.mkdir(parents=True, exist_ok=True)
        for file, template in files.items():
            file.write_bytes(template.read_bytes())
    except OSError as error:
        raise LakeLogicError(
            f"{error.filename}: cannot be written: {error.strerror}. Give another folder."
        ) from None
    return list(files)
