"""A draft from the values in a file."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from rowgate.authoring.draft import Draft, DraftField, new_name
from rowgate.authoring.guesses import Guess, decimal_mark, guess
from rowgate.authoring.profile import Profile
from rowgate.authoring.survey import FileSample, Steps, Survey, count_repeats
from rowgate.config import Place
from rowgate.config.files import FileOptions
from rowgate.config.loader import overridden
from rowgate.config.section import build
from rowgate.errors import RowgateError
from rowgate.files.header import Row
from rowgate.files.listing import Inbox

_KEY_NAME = re.compile(r"(^|_)(id|uuid|guid|key|sku|no|nr|number|ref|reference|code|ean|isbn)$|(nummer|nr)$")
_NO_HEADER = "The header looks like a row of values. If it is one, start again with --set 'source.columns=[a, b]'."


def file_options(settings: Sequence[str]) -> FileOptions:
    """From texts such as `source.encoding=cp1252`."""
    data = overridden({}, [setting.removeprefix("source.") for setting in settings])
    return build(FileOptions, data, Place("--set", {}))


def draft_from_file(location: str, options: FileOptions, folder: Path, connection: str | None = None) -> Draft:
    """`folder` is where the config will be. Of a pattern's files, the newest is read."""
    inbox = Inbox(Path.cwd(), connection)
    is_pattern = inbox.is_pattern(location)
    if not (names := inbox.matching(location) if is_pattern else [location]):
        raise RowgateError(f"no file matches {location}. Check the pattern.")
    inbox.version(names[-1])  # which names the nearest file if there is no such one
    sample = FileSample(inbox.path(names[-1]), names[-1], options).settled()
    survey = Survey.of(sample)
    if not survey.columns:
        raise RowgateError(f"{sample.name}: it holds no record to propose rules from. Give a file that has some.")

    unruled = sample.unnameable(list(survey.columns)) if sample.has_header else []
    profiles = {steps: profile for steps, profile in survey.leaves().items() if steps[0] not in unruled}
    if decimal := options.decimal or decimal_mark(profiles.values()):
        sample = sample.with_options(decimal=decimal)
    named = _field_names(profiles, unruled)
    guesses = {steps: guess(named[steps], profile, decimal) for steps, profile in profiles.items()}
    key, repeats = _key(sample, survey.rows, named, profiles, guesses)
    fields = [
        _field(named[steps], steps, profile, guesses[steps], survey.rows, repeats if steps == key else None)
        for steps, profile in profiles.items()
    ]
    source = {"file": stated_path(location, folder)} | ({"connection": connection} if connection else {})
    draft = Draft(source | sample.options.model_dump(exclude_defaults=True), fields, unruled=unruled)
    draft.key, draft.mode = [named[key]] if key else [], "append" if is_pattern else "replace"
    if not key and not is_pattern:
        bad = survey.unparsed + sum(one.misfits for one in guesses.values())
        # `replace` allows a tenth by default, and this very file must load.
        draft.max_rejected = f"{min(100, 10 + bad * 10 // max(1, survey.rows + survey.unparsed) * 10)}%"
    if survey.total and "`" not in (first := next(iter(survey.columns))):
        draft.source["skip_if"] = f"`{first}` = '{survey.total}'"
        draft.notes.append("The last row looks like a total, so source.skip_if leaves it out.")
    if sample.options.root != options.root:
        draft.notes.append("The file is one record around a list, so source.root takes each element for a row.")
    if sample.has_header and not options.columns and Row(0, list(survey.columns)).has_values:
        draft.notes.append(_NO_HEADER)
    return draft


def stated_path(location: str, folder: Path) -> str:
    """From the config's folder if it lies in the same project, so that the project can be moved."""
    if "://" in location:
        return location
    given, folder = Path(location).expanduser(), folder.resolve()
    path = given.parent.resolve() / given.name
    return os.path.relpath(path, folder) if path.is_relative_to(folder.parent.parent.parent) else str(path)


def _field_names(profiles: Mapping[Steps, Profile], taken: list[str]) -> dict[Steps, str]:
    names: dict[Steps, str] = {}
    for steps in profiles:
        names[steps] = new_name(" ".join(step for step in steps if step != "_attr"), [*taken, *names.values()])
    return names


def _key(
    sample: FileSample, rows: int, names: dict[Steps, str], profiles: dict[Steps, Profile], guesses: dict[Steps, Guess]
) -> tuple[Steps | None, int]:
    """The column that identifies a row, and how many of its values are repeats.

    Only `id` or the first column is taken: `customer_id` further along may be distinct by chance.
    """
    for steps in dict.fromkeys([*(steps for steps in names if names[steps] == "id"), *list(names)[:1]]):
        counts, is_id = profiles[steps].counts, names[steps] == "id"
        is_named = _KEY_NAME.search(names[steps]) or guesses[steps].rule in ("uuid", "email")
        if is_named and counts["filled"] > rows / 2 and not (counts["object"] or counts["array"]):
            repeats = count_repeats(sample, steps)
            if repeats <= counts["filled"] * (0.25 if is_id else 0.05):  # so few are mistakes, which `unique` reports
                return steps, repeats
    return None, 0


def _field(name: str, steps: Steps, profile: Profile, found: Guess, rows: int, repeats: int | None) -> DraftField:
    """`repeats` is None unless it is the key."""
    is_key, empty = repeats is not None, rows - profile.counts["filled"] + profile.counts["empty_array"]
    rules = ["required"] * (is_key or empty == 0 < rows) + [found.rule or ""] + ["unique"] * is_key
    is_mixed = not found.rule and bool(profile.counts["native"] and (profile.counts["text"] or profile.counts["code"]))
    bad = found.misfits + (repeats or 0) + empty * is_key
    remark = "; ".join(filter(None, [found.remark, f"rejects {bad:,} of the file's {rows:,} rows" * bool(bad)]))
    return DraftField(name, steps, tuple(filter(None, rules)), remark, found.needs_decision, is_mixed)
