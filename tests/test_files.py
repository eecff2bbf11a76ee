import errno

import pytest

from bench import InputError, load_dataset
from bench.files import atomic, read_json, read_yaml


def written(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    return tmp_path / name


def test_names_in_yaml_stay_words(tmp_path):
    text = "rows: {no: 1, 010: 2}\nshown: [no, 010, 10, true]\nflip: no\nday: 2024-13-01\nnames: {0: 1.10, 1: null}"
    assert read_yaml(written(tmp_path, "a.yaml", text), words=["names"]) == {
        "rows": {"no": 1, "010": 2},
        "shown": ["no", "010", 10, True],
        "flip": False,
        "day": "2024-13-01",
        "names": {"0": "1.10", "1": "null"},
    }


def test_a_merged_key_may_be_overridden(tmp_path):
    text = "a: &a {x: 1, y: 2}\nb: {<<: *a, x: 3}"
    assert read_yaml(written(tmp_path, "a.yaml", text))["b"] == {"x": 3, "y": 2}


MULTIPLYING = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(30))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("rows:\n  A: 1\n  B: 2\n  A: 3", "line 4: 'A' is repeated from line 2"),
        (MULTIPLYING, "aliases"),
        ("a: &a [*a]", "aliases"),
        ("a: " + "[" * 100_000, "nest"),
        ("a:\n" + "- " * 100_000, "nest"),
        ("a: !!int x", "not valid YAML"),
        ("a: !!python/object/apply:os.getcwd []", "line 1: not valid YAML"),
        ("a: 1\n b: 2", "line 2: not valid YAML"),
        ("a: \0", "not valid YAML"),
    ],
    ids=range(9),
)
def test_bad_yaml_is_named(tmp_path, text, cause):
    with pytest.raises(InputError, match=rf"a\.yaml.*{cause}"):
        read_yaml(written(tmp_path, "a.yaml", text))


@pytest.mark.parametrize("read", [read_json, load_dataset])
@pytest.mark.parametrize("value", ["[" * 100_000 + "]" * 100_000, "1" * 100_000], ids=["deep", "long"])
def test_json_past_a_limit_is_named(tmp_path, read, value):
    with pytest.raises(InputError, match=r"a\.json: "):
        read(written(tmp_path, "a.json", f'{{"info": {value}}}'))


def test_half_of_a_character_in_json_is_named(tmp_path):
    with pytest.raises(InputError, match=r"a\.json: .*ud800"):
        load_dataset(written(tmp_path, "a.json", '{"\\ud800": 1}'))


def test_a_full_disk_names_the_file(tmp_path):
    with pytest.raises(OSError) as failure, atomic(tmp_path / "out.json"):
        raise OSError(errno.ENOSPC, "No space left on device")
    assert failure.value.filename == str(tmp_path / "out.json")
