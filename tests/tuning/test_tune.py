"""Kernel.tune and config=. What a search finds depends on timings, so these check only what holds for any outcome."""

import json
import math
import os
import signal
from pathlib import Path

import numpy as np
import pytest
from tqdm.auto import tqdm

import tilery as ty
from conftest import assert_same, has_gpu

VERSION_1 = Path(__file__).with_name("config_v1.json")
X = np.linspace(1, 2, 1000, dtype=np.float32)


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TILERY_CACHE_DIR", str(tmp_path / "cache"))


def scale(x, factor):
    return x * factor


def tuned_choices(kernel, *args, **options):
    return {name: c.value for name, c in kernel.compile(*args, **options).config["choices"].items() if c.tuned}


def after_trying(monkeypatch, count, action=lambda: os.kill(os.getpid(), signal.SIGINT)):
    """Ends a search by the number of its candidates, however slow the machine is."""
    pending = [action]

    def watch(_, text):
        if pending and int(text.split()[0]) >= count:
            pending.pop()()

    monkeypatch.setattr(tqdm, "set_postfix_str", watch)


def mix(a, b, keys):
    keys += 1  # Would leave the range if a run saw the one before.
    a *= 0.5
    b[1:] += b[:-1]
    return a[keys].sum(), (a * b[: len(a)]).astype(np.float32), float(a[0])


@pytest.mark.parametrize("target", ["cpu", "opencl", "cuda"])
def test_arguments_are_untouched_and_later_calls_are_right(target, monkeypatch):
    if target == "cuda" and not has_gpu():
        pytest.skip("needs a GPU")

    def arguments():
        memory = np.linspace(1, 2, 900)
        return memory, (memory[::-3], memory[100:500], np.arange(299))

    memory, args = arguments()
    if target == "cuda":
        args = tuple(ty._core.transferred(ty._core.from_numpy(arg), 0) for arg in args)
    kernel = ty.kernel(mix, target=target)
    after_trying(monkeypatch, 3)
    tuning = kernel.tune(*args, seconds=math.inf)
    assert tuning.tried >= 3
    assert (tuning.rejected, tuning.unchecked) == ([], [])
    assert tuning.speed_up >= 1
    original, fresh = arguments()
    np.testing.assert_array_equal(memory, original)
    for arg, before in zip(args, fresh, strict=True):
        np.testing.assert_array_equal(ty.to_device(arg, "cpu"), before)
    if target != "cuda":
        for got, want in zip(kernel(*args), mix(*fresh), strict=True):
            assert_same(got, want)
        assert_same(memory, original)


def test_a_candidate_with_another_result_is_rejected(monkeypatch):
    def centre_tiles(x, out):
        for i in ty.tile(len(x)):
            for _ in range(2):
                out[i] = x[i] - x[i].mean()

    x = np.arange(5000.0)
    before, after = np.empty_like(x), np.empty_like(x)
    kernel = ty.kernel(centre_tiles)
    kernel(x, before)
    after_trying(monkeypatch, 20)
    tuning = kernel.tune(x, after, seconds=math.inf)
    assert "tile_size" in tuning.rejected[0][0]
    assert "argument 'out' differs" in tuning.rejected[0][1]
    kernel(x, after)
    assert_same(after, before)


def test_ctrl_c_ends_the_search_with_a_result(monkeypatch):
    kernel = ty.kernel(scale)
    after_trying(monkeypatch, 0)
    tuning = kernel.tune(X, 2.0, seconds=math.inf)
    assert tuning.interrupted
    assert "interrupted" in repr(tuning)
    assert kernel.config == tuning


def test_other_exceptions_pass_through_and_leave_the_kernel_working(monkeypatch):
    kernel = ty.kernel(scale)
    after_trying(monkeypatch, 0, lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        kernel.tune(X, 2.0)
    assert kernel.config == ty.Config()
    assert_same(kernel(X, 2.0), X * 2)


def test_the_untuned_kernels_errors_are_raised():
    with pytest.raises(IndexError):
        ty.kernel(lambda x, keys: x[keys]).tune(X, np.array([0, 1000]))


@pytest.mark.parametrize(("seconds", "error"), [(-1, ValueError), (math.nan, ValueError), ("10", TypeError)])
def test_a_budget_is_a_number_of_seconds(seconds, error):
    with pytest.raises(error, match="seconds is"):
        ty.kernel(scale).tune(X, 2.0, seconds=seconds)


@pytest.mark.parametrize(("progress", "shown"), [(True, True), (False, False), (None, False)])
def test_the_bar_shows_only_where_it_is_wanted(capsys, progress, shown):
    ty.kernel(scale).tune(X, factor=2.0, seconds=0.01, progress=progress)
    captured = capsys.readouterr()
    assert ("Tuning scale" in captured.err, captured.out) == (shown, "")


def test_a_file_of_version_1_steers_each_size_class():
    kernel = ty.kernel(scale, target="cpu:x86-64", config=VERSION_1)
    for length, choices in [(767, {}), (768, 4), (1535, 4), (1536, {}), (98304, 8), (1000, 4), (5, {})]:
        x = np.arange(length, dtype=np.float32)
        assert tuned_choices(kernel, x, 3.0) == (choices and {"vectors_per_step": choices})
        assert_same(kernel(x, 3.0), x * 3)
    assert kernel.variant_count == 3
    assert tuned_choices(kernel, X.astype(np.float64), 3.0) == {}
    assert tuned_choices(kernel, X, 3.0, target="cpu:x86-64-v3") == {}
    assert tuned_choices(ty.kernel(scale, target="cpu:x86-64", config=VERSION_1, reorder=False), X, 3.0) == {}

    assert kernel.compile(X, 3.0).config["ignored"] == {"a_retired_choice#2": -7}
    report = repr(kernel.explain(X, 3.0).assuming(peak=1e9, bandwidth=1e9))
    assert any(row.split()[:4] == ["tuned", "vectors_per_step", "=", "4"] for row in report.splitlines())
    assert "a_retired_choice#2 = -7: not on offer" in report


def test_the_entry_of_this_device_is_preferred():
    stored = json.loads(ty.kernel(scale).tune(X, 2.0, seconds=0).to_json())
    (own,) = stored["entries"]
    others = [own | {"device": device, "choices": {"vectors_per_step": 2}} for device in ("!", "~")]
    for entries, value in [(others, 2), ([*others, own | {"choices": {"vectors_per_step": 4}}], 4)]:
        kernel = ty.kernel(scale, config=ty.Config.from_json(json.dumps(stored | {"entries": entries})))
        assert tuned_choices(kernel, X, 2.0) == {"vectors_per_step": value}


def test_results_are_remembered_through_the_cache_folder(tmp_path):
    def define(factor, blank_lines=0, **options):
        path = tmp_path / f"module{factor}_{blank_lines}.py"
        path.write_text("\n" * blank_lines + f"def scale(x):\n    return x * {factor}\n")
        names = {}
        exec(compile(path.read_text(), path, "exec"), names)
        return ty.kernel(names["scale"], **options)

    # With no time to search, a kernel keeps the choices that it has.
    first = define(2, config={"vectors_per_step": 4})
    first(X)
    assert first.tune(X, seconds=0).choices == {"vectors_per_step": 4}
    assert first.variant_count == 0
    assert tuned_choices(define(2, blank_lines=3), X) == {"vectors_per_step": 4}
    assert tuned_choices(define(2), X[:100]) == {}
    assert tuned_choices(define(3), X) == {}
    assert tuned_choices(define(2, config=ty.Config()), X) == {}


def test_a_kernel_remembers_without_a_cache_folder(monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("TILERY_CACHE_DIR", str(tmp_path / "file" / "cache"))
    kernel = ty.kernel(scale)
    tunings = [kernel.tune(x, 2.0, seconds=0) for x in (X, X[:100])]
    assert kernel.config == tunings[0] | tunings[1]
    assert len(kernel.config.entries) == 2


def test_compile_time_values_and_layouts_have_their_own_entries():
    kernel = ty.kernel(lambda x, how, axis, shift: (x.sum(axis) if how == "sum" else x.max(axis)) + shift)
    x = np.ones((40, 50))
    for args in [(x, "sum", 0, 1), (x, "sum", 0, 2), (x, "sum", 1, 1), (np.asfortranarray(x), "max", 0, 1)]:
        kernel.tune(*args, seconds=0)
    assert [(entry["constants"], entry["arguments"][0].get("inner_axis")) for entry in kernel.config.entries] == [
        (["'max'", "axis=0"], 0),
        (["'sum'", "axis=0"], None),
        (["'sum'", "axis=1"], None),
    ]


@pytest.mark.parametrize("config", [3, [], {"lanes": "8"}, {"lanes": 2**64}, {1: 2}])
def test_other_kinds_of_config_are_refused(config):
    with pytest.raises(TypeError, match="config"):
        ty.kernel(scale, config=config)
