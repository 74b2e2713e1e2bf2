"""The rules for comments that look like FileCheck directives, and that FileCheck passes over."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence

from pytest_dxil.checks.render import LIT_KEYWORDS
from pytest_dxil.features.lint.comments import (
    SUFFIXES,
    Comment,
    is_one_slip_from,
    is_prose,
    is_surely_pattern,
    is_switched_off,
    prefix_of,
)
from pytest_dxil.features.lint.findings import Finding, Rule
from pytest_dxil.features.lint.selection import SelectedPrefixes

_REMARKS = re.compile(
    r"COM|COMMENTS?|[LR]HS|GENERATED_CODE|NOTES?|NB|BUG|HACK|TBD|TESTS?|INFO|WARNING|IMPORTANT|CAUTION"
    r"|SPDX.*|UTC_ARGS|DEBUG_(?:VALUE|LABEL)|PR\d*|URL|OK|EG|IE|PS|Q|A|TL|REF"
)
_PREFIX_LIKE = re.compile(r"[A-Z][A-Z0-9]+(?:[-_][A-Za-z0-9]+)*|CHECK[\w-]*")
_SUFFIX_SYNONYMS = {"NEXT-LINE": "NEXT", "NEXTLINE": "NEXT", "NO": "NOT", "DAGS": "DAG"}
_ONE_CODE_WORD = re.compile(r"\s+\w+\s+(?:[%@$\[-]|\w+,|i\d+\b|void\b)")
_SENTENCE_GOES_ON = re.compile(
    r"(?i)\s+(?:that|if|whether|the|for|we|is|are|lines?|and|or|to|in|directives?|above|below)\b"
)

Fault = tuple[Rule, str]


def find_slips(path: str, comments: Sequence[Comment], selection: SelectedPrefixes, dialect: str) -> Iterator[Finding]:
    """Find near misses of directives among `comments`, in which FileCheck sees none."""
    unselected: dict[str, list[Comment]] = {}
    for comment in comments:
        prefix = prefix_of(comment.head)
        if comment.rest.startswith(":") and prefix in selection.prefixes:
            if dialect != "llvm":
                yield Finding(path, comment.line, Rule.IGNORED_DIRECTIVE, f"DXC's FileCheck ignores {comment.head}:")
        elif comment.rest.startswith(":") and selection.may_select(prefix):
            continue
        elif fault := _slip(comment, selection.prefixes):
            yield Finding(path, comment.line, *fault, prefix if comment.rest.startswith(":") else "")
        elif _looks_like_directive(comment):
            unselected.setdefault(prefix, []).append(comment)
    yield from _unselected(path, unselected, selection)


def find_keyword_prefixes(path: str, comments: Sequence[Comment], selection: SelectedPrefixes) -> Iterator[Finding]:
    for prefix in selection.prefixes:
        if keyword := next(filter(prefix.endswith, LIT_KEYWORDS), None):
            lines = [comment.line for comment in comments if comment.text.startswith(f"{prefix}:")]
            if lines:
                message = f"lit reads each {prefix}: line as its own {keyword}: directive; rename the prefix"
                yield Finding(path, lines[0], Rule.KEYWORD_PREFIX, message)


def find_ambiguous_prefixes(path: str, comments: Sequence[Comment], selection: SelectedPrefixes) -> Iterator[Finding]:
    """Find prefixes that end like a directive."""
    # `-EMPTY`, `-LABEL` and `-SAME` are also ordinary words, so they count only beside the shorter prefix.
    for prefix in selection.prefixes:
        shorter = prefix_of(prefix)
        if shorter in selection.prefixes and shorter != prefix:
            message = f"{prefix} is both a prefix and a directive of {shorter}; rename the prefix"
        elif prefix.endswith(("-NOT", "-DAG", "-NEXT")):
            message = f"{prefix} is a prefix, so {prefix}: is a plain check and no {prefix[len(shorter) :]}; rename it"
        else:
            continue
        if line := next((comment.line for comment in comments if comment.text.startswith(f"{prefix}:")), None):
            yield Finding(path, line, Rule.AMBIGUOUS_PREFIX, message)


def _unselected(path: str, by_prefix: dict[str, list[Comment]], selection: SelectedPrefixes) -> Iterator[Finding]:
    for prefix, comments in by_prefix.items():
        is_certain = "CHECK" in prefix or any(comment.head != prefix for comment in comments)
        is_pattern = _is_pattern if len(prefix) > 2 else is_surely_pattern  # `S1:` may label a step of an example.
        has_pattern = any(comment.alone and is_pattern(comment.rest[1:]) for comment in comments)
        lines = f"{len(comments)} lines are" if comments[1:] else "this line is"
        if not selection.prefixes:
            if is_certain:
                message = f"no RUN line runs FileCheck on this file, so {lines} never checked with {prefix}"
                yield Finding(path, comments[0].line, Rule.NO_FILECHECK, message, prefix)
        elif is_certain or (has_pattern and not selection.is_input and not any(map(_is_remark, comments))):
            message = f"no RUN line selects {prefix}, so {lines} never checked"
            yield Finding(path, comments[0].line, Rule.UNSELECTED_PREFIX, message, prefix)


def _looks_like_directive(comment: Comment) -> bool:
    prefix = prefix_of(comment.head)
    return (
        comment.rest.startswith(":")
        and not comment.rest.startswith("::")
        and bool(_PREFIX_LIKE.fullmatch(prefix))
        and not (
            _REMARKS.fullmatch(comment.head) or comment.head.endswith(LIT_KEYWORDS) or is_switched_off(comment.head)
        )
        and not re.search("filecheck|check-prefix|%s", comment.rest, re.IGNORECASE)  # A RUN line that is switched off.
    )


def _is_remark(comment: Comment) -> bool:
    """Return whether it is a whole sentence, or a command that was switched off. No pattern is either."""
    return bool(re.search(r"\w+ [a-z]+ .*[a-z)]\.$|%t\b", comment.rest))


def _is_pattern(text: str) -> bool:
    return bool(text.strip()) and not is_prose(text)


def _slip(comment: Comment, prefixes: Collection[str]) -> Fault | None:
    """Return how a comment misses being a directive with one of the prefixes."""
    head, rest = comment.head, comment.rest
    if rest.startswith(":"):
        return None if rest.startswith("::") or is_switched_off(head) else _misspelling(comment, prefixes)
    name, colon, _ = comment.text.partition(":")
    for joined in (re.sub(r"\s+", "", name), re.sub(r"\s+", "-", name.strip())):
        if (
            colon
            and prefix_of(joined) in prefixes
            and (comment.alone or joined != prefix_of(joined) or "CHECK" in joined)
        ):
            return Rule.STRAY_SPACE, f"FileCheck does not see '{name}:'; write {joined}:"
    if prefix_of(head) in prefixes and _lacks_colon(comment):
        return Rule.MISSING_COLON, f"{head} has no colon, so FileCheck does not see it"
    return None


def _lacks_colon(comment: Comment) -> bool:
    head, rest = comment.head, comment.rest
    if not rest:
        return head.endswith("-EMPTY")
    if _SENTENCE_GOES_ON.match(rest) or rest[0] in ",/)'":
        return False
    if head != prefix_of(head) or (head.startswith("CHECK") and not rest.isupper()):
        return True
    # Other prefixes are also the names of things: `; AVX has no such instruction`.
    return comment.alone and (rest[0] == ";" or is_surely_pattern(rest) or bool(_ONE_CODE_WORD.match(rest)))


def _misspelling(comment: Comment, prefixes: Collection[str]) -> Fault | None:
    head = comment.head
    upper = head.upper()
    base = prefix_of(upper)
    for prefix in prefixes:
        if base == prefix.upper() and (base != upper or _is_miscased_plain(comment)):
            return Rule.WRONG_CASE, f"FileCheck does not see {head}:; write {prefix}{upper[len(base) :]}:"
    for prefix in sorted(prefixes, key=len, reverse=True):
        if meant := _meant_directive(head, prefix):
            return Rule.MISSPELT_DIRECTIVE, f"FileCheck does not see {head}:; did you mean {meant}:?"
    return None


def _is_miscased_plain(comment: Comment) -> bool:
    """Tell a plain directive from prose. In lower case, a prefix such as ERROR or NOTE is an ordinary word."""
    text = comment.rest[1:]
    return comment.alone and (_is_pattern(text) if "CHECK" in comment.head.upper() else is_surely_pattern(text))


def _meant_directive(head: str, prefix: str) -> str | None:
    base = prefix_of(head)
    name, brace, modifier = head.partition("{")
    if brace and prefix_of(name) == prefix and modifier != "LITERAL}":
        return name + "{LITERAL}"
    if head.startswith(prefix):
        suffix = _meant_suffix(head[len(prefix) :].strip("-_").upper().replace("_", "-"))
        if suffix is not None:
            return f"{prefix}-{suffix}".rstrip("-")
        if prefix_of(base) == prefix:
            return base  # Two suffixes, as in CHECK-DAG-NEXT.
    elif any(head == f"{suffix}-{prefix}" for suffix in SUFFIXES):
        return f"{prefix}-{head.partition('-')[0]}"
    # Prefixes of one family often differ in a digit or a letter, as GFX8 and GFX9 do, so only CHECK has near misses.
    is_slip = base.replace("_", "-") == prefix.replace("_", "-") or any(
        base.endswith(tail := prefix.removeprefix("CHECK"))
        and tail != prefix
        and word.isalpha()
        and is_one_slip_from(word.upper(), "CHECK")
        for word in [re.split("[-_]", base)[0]]
    )
    return prefix + head[len(base) :] if is_slip else None


def _meant_suffix(written: str) -> str | None:
    count = re.fullmatch(r"([A-Z]+)-?(\d*)", written)
    if count and (count[1] == "COUNT" or is_one_slip_from(count[1], "COUNT")):
        return f"COUNT-{count[2] or 'N'}"
    if written in ("", *SUFFIXES):
        return written
    near = (suffix for suffix in SUFFIXES if written.isalpha() and is_one_slip_from(written, suffix))
    return _SUFFIX_SYNONYMS.get(written) or next(near, None)
