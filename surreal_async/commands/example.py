"""surreal example"""

from pathlib import Path
from typing import Annotated

from typer import Argument, echo

from surreal_async.errors import BadInput

_PACKAGE = Path(__file__).resolve().parents[1]
_FOLDERS = (_PACKAGE / "configs", _PACKAGE.parent / "configs")  # in a wheel, and in a checkout


def command(name: Annotated[str | None, Argument(metavar="NAME", help="Leave it out to list them.")] = None) -> None:
    """Print an example config, to save and edit."""
    folder = next(filter(Path.is_dir, _FOLDERS))
    examples = {path.stem: path.read_text(encoding="utf-8") for path in sorted(folder.glob("*.toml"))}
    if name is None:
        for known, text in examples.items():
            echo(f"{known:<12}{text.splitlines()[0].removeprefix('# ')}")
    elif text := examples.get(name.lower().removesuffix(".toml"), ""):
        echo(text, nl=False)
    else:
        raise BadInput(f"there is no example {name!r}; choose from {', '.join(examples)}")
