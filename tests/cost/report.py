"""Tables in Markdown, as the docs hold them."""

from collections.abc import Iterable, Sequence


def print_table(heads: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in (heads, ["---"] * len(heads)):
        _print_row(row)
    for cells in rows:
        _print_row(cells)
    print()


def _print_row(cells: Sequence[object]) -> None:
    texts = (f"{cell:,.2f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print(f"| {' | '.join(texts)} |", flush=True)
