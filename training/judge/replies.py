"""Reading what a judge said."""

import re
from collections.abc import Mapping

from disco_core.aspects import Review

LONGEST_REPLY = 4_000  # characters, after any reasoning; two sentences were asked for


_REVIEW = re.compile(
    r"(?:(?:critique|reason) ?:)?(?P<critique>.*?)(?:-|final)? ?\bscore ?: ?(?P<score>[1-5](?:[.,][0-9]{1,2})?)"
    r"(?: ?(?:/|out of) ?5(?:\.0)?)?(?: \([a-z ]+\))?\.?",
    re.IGNORECASE,
)


def read_choice[T](reply: str | None, choices: Mapping[str, T]) -> T | None:
    """What the reply chose, among lower-case words or numbers; None unless it says that and nothing else.

    Searching a sentence for a choice would read "No, I cannot rate people" as a no.
    """
    said = _after_reasoning(reply).lower()
    words = [word for word in re.findall(r"-?\d+(?:[.,/]\d+)*|[^\W\d_]+", said) if word != "answer"]
    chosen = {choices.get(word) for word in words}
    return chosen.pop() if len(chosen) == 1 else None


def read_review(reply: str | None) -> Review | None:
    """None unless the reply is a critique and then one score from 1 to 5, with nothing after it."""
    said = _plain(reply)
    found = _REVIEW.fullmatch(said) if len(re.findall("score ?:", said.lower())) == 1 else None
    if not found:
        return None
    critique, score = found["critique"].strip(), float(found["score"].replace(",", "."))
    return Review(critique, score) if score <= 5 and re.match(r"[^<]*[^\W\d_]", critique) else None


def read_preference(reply: str | None) -> int | None:
    """0 or 1 for a reply that ends by choosing image 1 or 2, and otherwise None."""
    verdict = re.split(r"\bbetter ?:", _plain(reply).lower())[-1]
    return read_choice(re.sub(r"\b(picture|image)\b", "", verdict), {"1": 0, "2": 1})


def _plain(reply: str | None) -> str:
    """One line, without Markdown's marks or what no file can hold. Empty if the judge ran on."""
    said = " ".join(re.sub("[*`#\0\ud800-\udfff]", "", _after_reasoning(reply)).split()).removeprefix("- ")
    return said if len(said) <= LONGEST_REPLY else ""


def _after_reasoning(reply: str | None) -> str:
    return (reply or "").rpartition("</think>")[2]
