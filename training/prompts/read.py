"""Reading a user's prompts from JSONL, CSV or text, as editors and spreadsheets save them."""

import unicodedata
from pathlib import Path

from disco_core.errors import DiscoError
from disco_core.headcount import people_in
from training.common.rows import (
    Rows,
    converted,
    fields_of,
    filled_lines,
    head_count,
    json_rows,
    optional_text,
    required_text,
    table_rows,
    text_of,
)

from .prompt import Prompt

LARGEST_FILE = 256 << 20
_FIELDS = ("prompt", "people", "file", "tag", "references")


def read_prompts(path: Path) -> list[Prompt]:
    """Every prompt of the file, in order, or an error that lists the faulty lines. None is ever skipped."""
    parsers = {".jsonl": json_rows, ".csv": _table_rows, ".tsv": _table_rows, ".txt": _text_rows}
    parse = parsers.get(path.suffix.lower())
    if parse is None:
        raise DiscoError(f"{path}: a prompts file must end in .jsonl, .csv, .tsv or .txt.")
    prompts = converted(path, parse(path, text_of(path, "prompts", LARGEST_FILE)), _prompt_from)
    if not prompts:
        raise DiscoError(f"{path} holds no prompts.")
    return prompts


def _table_rows(path: Path, text: str) -> Rows:
    return table_rows(path, text, _FIELDS)


def _text_rows(path: Path, text: str) -> Rows:
    for number, line in filled_lines(text):
        yield number, {"prompt": line}


def _prompt_from(row: object) -> Prompt:
    fields = fields_of(row, '{"prompt": "Three friends on a pier"}')
    prompt, people = required_text(fields.get("prompt"), "prompt"), fields.get("people")
    if prompt.lower().rstrip(":") in ("total", "totals", "grand total", "sum"):
        raise DiscoError("this looks like a spreadsheet's totals, and not like a prompt. Delete the row.")
    references = fields.get("references") or []
    if not isinstance(references, list):
        references = (optional_text(references, "references") or "").split("|")
    return Prompt(
        prompt=prompt.replace("\N{NO-BREAK SPACE}", " "),  # pasted from web pages
        people=people_in(prompt) if people is None or not str(people).strip() else head_count(people),
        file=optional_text(fields.get("file") or fields.get("file_name") or fields.get("filename"), "file"),
        tag=(tag := optional_text(fields.get("tag"), "tag")) and unicodedata.normalize("NFC", tag),
        references=tuple(name for reference in references if (name := optional_text(reference, "references"))),
    )
