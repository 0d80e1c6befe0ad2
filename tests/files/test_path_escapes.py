import json

import pytest

from .reading import read, refusal

NAMES = ["a\nb", "é", "😀", 'q"\\', "t\t/"]


@pytest.mark.parametrize("name", NAMES)
def test_a_quoted_name_takes_jsons_escapes(project, name):
    quoted = json.dumps(name)
    paths = {
        "plain": f"$[{quoted}]",
        "single": f"$['{quoted[1:-1]}']",
        "test": f"$.l[?(@.k == {quoted})].v",
        "deep": f"$.o..[{quoted}]",
    }
    project.config(json.dumps({"mapping": paths}))
    done = project.cli("map", stdin=json.dumps({name: 1, "l": [{"k": name, "v": 1}], "o": {"p": {name: 1}}}))
    assert json.loads(done.stdout) == dict.fromkeys(paths, 1)
    assert read("a.json", json.dumps({name: [{"a": 1}]}), root=f"$[{quoted}]").rows == [{"a": 1}]
    assert read("a.json", json.dumps([{name: [{"a": 1}]}]), root=f"$[*][{quoted}]").rows == [{"a": 1}]


@pytest.mark.parametrize("path", [r"$['a\d']", r"$['\u12']", r"$['\ud83d']", r"$.l[?(@.k =~ '\d')]"])
def test_an_unknown_escape_is_a_mistake(project, path):
    project.config(json.dumps({"mapping": {"v": path}}))
    done = project.cli("map", stdin="{}")
    assert done.exit == 2 and "is not an escape" in done.stderr
    assert "is not an escape" in refusal("a.json", "{}", root=path)
