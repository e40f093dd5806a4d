"""The stored form of a configuration."""

import json
import pickle
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import tilery as ty

VERSION_1 = Path(__file__).with_name("config_v1.json")
TEXT = VERSION_1.read_text(encoding="utf-8")


def with_entry(**changes):
    stored = json.loads(TEXT)
    return ty.Config.from_json(json.dumps(stored | {"entries": [stored["entries"][1] | changes]}))


def test_version_1_is_read_whole_and_written_back_unchanged(tmp_path):
    config = ty.Config.load(VERSION_1)
    assert config.entries == json.loads(TEXT)["entries"]
    config.save(tmp_path / "copy.json")
    assert (tmp_path / "copy.json").read_text(encoding="utf-8") == TEXT
    assert pickle.loads(pickle.dumps(config)) == config


def test_the_text_does_not_depend_on_how_the_file_was_laid_out(tmp_path):
    stored = json.loads(TEXT)
    stored["entries"].reverse()
    text = json.dumps(stored, indent="\t", sort_keys=True).replace("\n", "\r\n")
    (tmp_path / "édité.json").write_bytes(text.encode("utf-8-sig"))
    assert ty.Config.load(tmp_path / "édité.json").to_json() == TEXT


def test_saving_replaces_the_entry_of_the_same_class_and_keeps_the_rest(tmp_path):
    path = tmp_path / "tuned.json"
    path.write_text(TEXT, encoding="utf-8")
    arguments = [{"name": "renamed", "dtype": "float32", "shape": [1500]}, {"name": "factor", "dtype": "float64"}]
    (with_entry(arguments=arguments, choices={"lanes": 8}) | with_entry(device="64 x other")).save(path)
    before, after = json.loads(TEXT), json.loads(path.read_text(encoding="utf-8"))
    assert after["note"] == before["note"]
    replaced, added = before["entries"][1] | {"arguments": arguments, "choices": {"lanes": 8}}, before["entries"][1]
    assert after["entries"] == [before["entries"][0], replaced, before["entries"][2], added | {"device": "64 x other"}]


def test_saving_keeps_links_and_permissions_and_leaves_no_other_file(tmp_path):
    real, link = tmp_path / "real.json", tmp_path / "link.json"
    real.touch()
    real.chmod(0o640)
    link.symlink_to(real)
    with_entry().save(link)
    assert link.is_symlink()
    assert ty.Config.load(real) == with_entry()
    assert stat.S_IMODE(real.stat().st_mode) == 0o640
    assert sorted(tmp_path.iterdir()) == [link, real]


def test_savers_at_once_lose_nothing(tmp_path):
    names = [f"kernel{number:02}" for number in range(16)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda name: with_entry(kernel=name).save(tmp_path / "tuned.json"), names))
    assert [entry["kernel"] for entry in ty.Config.load(tmp_path / "tuned.json").entries] == names


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b'{"format": "tilery-config", "version": 2, "entries": 0}', "version 2 .* Upgrade Tilery"),
        (b'{"name": "another tool"}', "not a configuration"),
        (b"[]", "not a configuration"),
        (TEXT[:300].encode(), "not JSON in UTF-8: .*line"),
        (TEXT.encode("utf-16"), "not JSON in UTF-8"),
        (TEXT.replace('"version": 1', '"version": "1"').encode(), "version must be an integer"),
        (TEXT.replace('step": 4', 'step": 4.5').encode(), r"entries\[1\].choices.vectors_per_step must be an integer"),
        (TEXT.replace('step": 4', f'step": {2**63}').encode(), "must be an integer of 64 bits"),
        (TEXT.replace("[1000]", "[-1]").encode(), r"arguments\[0\].shape\[0\] must be 0 or more"),
        (TEXT.replace('"target"', '"aim"').encode(), r'entries\[0\] must be an object that has "target"'),
        (b"[" * 100_000, "nests more than 32"),
        (b" " * (17 << 20), "limit of 16 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_read_is_refused_and_never_overwritten(tmp_path, contents, message):
    path = tmp_path / "tuned.json"
    path.write_bytes(contents)
    for action in (ty.Config.load, with_entry().save):
        with pytest.raises(ValueError, match=f"tuned.json' .*{message}"):
            action(path)
    assert path.read_bytes() == contents


def test_faults_of_the_file_system_are_pythons_own(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent\.json"):
        ty.Config.load(tmp_path / "absent.json")
    with pytest.raises(FileNotFoundError):
        with_entry().save(tmp_path / "absent" / "tuned.json")
    with pytest.raises(IsADirectoryError):
        ty.Config.load(tmp_path)
    with pytest.raises(ValueError, match="not a plain file"):
        with_entry().save(tmp_path)
