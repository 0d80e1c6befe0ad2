"""A draft from the values in a file."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from rowgate.authoring.draft import Draft, DraftField, new_name
from rowgate.authoring.guesses import KEY_NAME, Guess, decimal_mark, guess
from rowgate.authoring.profile import Profile
from rowgate.authoring.sample import FieldPath, FileSample
from rowgate.authoring.survey import Survey
from rowgate.config import Place
from rowgate.config.files import FileOptions
from rowgate.config.loader import overridden
from rowgate.config.section import build
from rowgate.data.nested import TEXT_KEY
from rowgate.errors import RowgateError
from rowgate.files.header import fold
from rowgate.files.listing import Inbox, fixed_folder
from rowgate.files.titles import Row

_NO_HEADER = (
    "The header looks like a row of values. "
    "If it is one, delete this config, and run init again with --set 'source.columns=[a, b]'."
)
_APPENDS = (
    "No column looks like a key. A corrected file that comes under a new name adds all its rows again, and "
    "under its old name it fails the run. "
    "To update rows instead, put `key: [column]` in place of `mode` before the first run."
)
_SQLITE_START = b"SQLite format 3\0"
_VALUE_WORD = re.compile(r"true|false|https?://\S+", re.IGNORECASE)
_NAME_OF_VALUES = re.compile(r"val|wert|answer|data|content|detail|result|amount|info|setting|desc", re.IGNORECASE)
_REPLACE_ALLOWS = 0.1  # of the rows to be rejected, by default
_FILES_COMPARED = 20
# Why each key was added, for those that change what a row is.
_KEY_NOTES = {
    "root": "Check that source.root leads to the records: the document's longest list, if it has one.",
    "sheet": "The workbook has several sheets, and source.sheet names the one that is by far the largest.",
    "quote": "Its quotes do not enclose cells, so source.quote takes them for text.",
    "escape": "It has the backslash escapes of a database dump, which source.escape reads.",
    "aliases": "Other files have other headers in the same places. Check that source.aliases pairs them rightly.",
    "skip_if": "It has a total or a footer, which source.skip_if leaves out.",
}


def file_options(settings: Sequence[str]) -> FileOptions:
    """From texts such as `source.encoding=cp1252`."""
    data = overridden({}, [setting.removeprefix("source.") for setting in settings])
    return build(FileOptions, data, Place("--set", {}))


def draft_from_file(location: str, options: FileOptions, folder: Path, connection: str | None = None) -> Draft:
    """`folder` is where the config will be. Of a pattern's files, the newest is read."""
    inbox = Inbox(Path.cwd(), connection)
    if not (names := inbox.files(location)):
        raise RowgateError(f"no file matches {location}. Check the pattern.")
    with inbox.open(names[-1]) as stream:
        if stream.read(len(_SQLITE_START)) == _SQLITE_START:
            raise RowgateError(f"{names[-1]} is a SQLite database. Give it as --database, and not as --file.")
    survey = Survey.of(FileSample(inbox.path(names[-1]), names[-1], options, inbox.name(fixed_folder(location))))
    sample = survey.sample
    if not survey.columns:
        raise RowgateError(f"{sample.name}: it holds no record to propose rules from. Give a file that has some.")

    draft = Draft({"file": stated_path(location, folder)} | ({"connection": connection} if connection else {}), [])
    unnameable = sample.unnameable(list(survey.columns))
    draft.mode = "append" if inbox.is_pattern(location) else "replace"
    empty = [name for name, one in survey.columns.items() if not (one.counts["filled"] or one.markers)]
    draft.unruled = [name for name in unnameable if name not in empty]
    left_out = {*unnameable, *(name for name in empty if sample.has_header and re.fullmatch(r"column_\d+", name))}
    profiles = {steps: profile for steps, profile in survey.leaves().items() if steps[0] not in left_out}
    decimal = options.decimal or decimal_mark(profiles.values())
    _add_fields(draft, survey, profiles, decimal)
    others = [replace(sample, path=inbox.path(name), name=name, wanted=()) for name in names[-_FILES_COMPARED:-1]]
    stated = sample.with_options(decimal=decimal, aliases=options.aliases or _aliases(list(survey.columns), others))
    draft.source |= stated.options.model_dump(exclude_defaults=True)
    if skip_if := survey.skip_if(unnameable):
        draft.source["skip_if"] = skip_if
    draft.notes += [note for key, note in _KEY_NOTES.items() if key in draft.source.keys() - options.model_fields_set]
    if sample.has_header and not options.columns and _may_lack_header(survey):
        draft.notes.append(_NO_HEADER)
    if draft.mode == "append" and not draft.key:
        draft.notes.append(_APPENDS)
    if survey.unparsed:
        draft.notes.append(f"{survey.unparsed:,} of its records cannot be parsed. A dry run shows which, and why.")
    return draft


def _may_lack_header(survey: Survey) -> bool:
    names = [name for name in survey.columns if name not in survey.sample.folders]
    if Row(0, names).has_values or any(map(_VALUE_WORD.fullmatch, names)):
        return True
    if len(names) != 2 or _NAME_OF_VALUES.search(names[1]):
        return False
    # A list of names and values has labels on the left, and values of several kinds on the right.
    left, right = (survey.columns[name].counts for name in names)
    kinds = [right[kind] for kind in ("number", "date", "word", "email", "url")]
    is_mixed = 0 < max(kinds) <= right["filled"] / 2 and not (left["number"] or left["date"])
    return (names[0].endswith(":") and not names[1].endswith(":")) or (
        is_mixed and not survey.count_repeats((names[0],))
    )


def _add_fields(draft: Draft, survey: Survey, profiles: dict[FieldPath, Profile], decimal: str | None) -> None:
    named = _field_names(profiles, draft.unruled)
    # One file shows one value of each folder, which says nothing of the others.
    folders = [(name,) for name in survey.sample.folders if (name,) in named]
    guesses = {
        steps: Guess() if steps in folders else guess(named[steps], one, decimal) for steps, one in profiles.items()
    }
    key, repeats = _key(survey, named, profiles, guesses)
    if key:
        draft.key = [named[steps] for steps in dict.fromkeys([key, *folders])]
    elif draft.mode == "replace":  # this very file must load, and on the default allowance
        room = _REPLACE_ALLOWS * (survey.rows + survey.unparsed) - survey.unparsed
        for steps in sorted(guesses, key=lambda steps: guesses[steps].misfits):
            if guesses[steps].misfits > max(0, room):
                guesses[steps] = guesses[steps].withdrawn()
            room -= guesses[steps].misfits
    for steps, profile in profiles.items():
        field = _field(named[steps], steps, profile, guesses[steps], survey.rows, repeats if steps == key else None)
        if folders:  # the key's column may repeat from one folder to the next
            field = field._replace(rules=tuple(one for one in field.rules if one != "unique" and steps not in folders))
        draft.fields.append(field)


def _aliases(columns: Sequence[str], others: Sequence[FileSample]) -> dict[str, tuple[str, ...]]:
    """From the files whose header is as long, and differs only in some names that stand in the same places."""
    meanings: dict[str, str] = {}
    for header in (other.header() for other in others):
        pairs = [pair for pair in zip(header, columns, strict=False) if fold(pair[0]) != fold(pair[1])]
        is_reordered = not {fold(theirs) for theirs, _ in pairs}.isdisjoint(map(fold, columns))
        if len(header) == len(columns) > len(pairs) and not is_reordered:
            meanings |= dict(pairs)
    return {name: found for name in columns if (found := tuple(one for one in meanings if meanings[one] == name))}


def stated_path(location: str, folder: Path) -> str:
    """From the config's folder if it lies in the same project, so that the project can be moved."""
    if "://" in location:
        return location
    given, folder = Path(location).expanduser(), folder.resolve()
    path = given.parent.resolve() / given.name
    return os.path.relpath(path, folder) if path.is_relative_to(folder.parent.parent.parent) else str(path)


def _field_names(profiles: Mapping[FieldPath, Profile], taken: Sequence[str]) -> dict[FieldPath, str]:
    names: dict[FieldPath, str] = {}
    for steps in profiles:
        names[steps] = new_name(
            " ".join(step for step in steps if step not in ("_attr", TEXT_KEY)), [*taken, *names.values()]
        )
    return names


def _key(
    survey: Survey, names: dict[FieldPath, str], profiles: dict[FieldPath, Profile], guesses: dict[FieldPath, Guess]
) -> tuple[FieldPath | None, int]:
    """The column that identifies a row, and how many of its values are repeats.

    Only `id` or the first column is taken: `customer_id` further along may be distinct by chance.
    """
    for steps in dict.fromkeys([*(steps for steps in names if names[steps] == "id"), *list(names)[:1]]):
        counts, is_id = profiles[steps].counts, names[steps] == "id"
        is_named = KEY_NAME.search(names[steps]) or guesses[steps].rule in ("uuid", "email")
        if is_named and counts["filled"] > survey.rows / 2 and not profiles[steps].may_nest:
            repeats = survey.count_repeats(steps)
            if repeats <= counts["filled"] * (0.25 if is_id else 0.05):  # so few are mistakes, which `unique` reports
                return steps, repeats
    return None, 0


def _field(name: str, steps: FieldPath, profile: Profile, found: Guess, rows: int, repeats: int | None) -> DraftField:
    """`repeats` is None unless it is the key."""
    counts, is_key = profile.counts, repeats is not None
    kept_markers = sum(count for marker, count in profile.markers.items() if marker not in found.nulls)
    empty = rows - counts["filled"] - kept_markers + counts["empty_array"]
    rules = ["required"] * (is_key or empty == 0 < rows) + [found.rule or ""] + ["unique"] * is_key
    bad = found.misfits + (repeats or 0) + empty * is_key
    remark = "; ".join(filter(None, [found.remark, f"rejects {bad:,} of the file's {rows:,} rows" * bool(bad)]))
    is_mixed = not (found.rule or profile.may_nest) and bool(counts["native"] and (counts["text"] or counts["code"]))
    return DraftField(
        name,
        steps,
        rules=tuple(filter(None, rules)),
        remark=remark,
        needs_decision=found.needs_decision,
        is_mixed=is_mixed,
        may_be_list=profile.may_nest,
        nulls=found.nulls,
        warn=found.warn,
    )
