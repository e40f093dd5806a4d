"""Kernel.explain, against the code that the compiler made."""

from xml.etree import ElementTree

import numpy as np
import pytest

import tilery as ty
from bench.analysis import examples
from bench.workloads import WORKLOADS
from examples.matmul import matmul
from examples.softmax import softmax

AVX512 = "cpu:x86-64-v4"


def said(function, *args, target=AVX512, **options):
    """Each remark as text, by line of the function and verdict."""
    found = {}
    for remark in ty.kernel(function, **options).explain(*args, target=target).remarks:
        key = remark.line - function.__code__.co_firstlineno, remark.verdict
        found[key] = f"{found.get(key, '')}{remark.subject}: {remark.text}\n"
    return found


def test_fusion_and_the_hazard_that_needs_a_temporary():
    def shift(a):
        twice = 2 * a[1:]
        a[1:] = twice + 1
        a[1:] = np.sqrt(a[:-1])

    remarks = said(shift, np.ones(100))
    assert "twice" in remarks[1, "fused"]
    assert "may be overwritten" in remarks[3, "temporary"]
    assert [line for line, verdict in remarks if verdict == "temporary"] == [3]
    assert ty.kernel(shift).compile(np.ones(100)).ir("loop").count("= alloc") == 1


def test_a_sequential_loop_shows_its_dependence():
    def recurrences(a, b):
        for i in range(3, len(a)):
            a[i] = a[i - 3] * 0.5
        state = 0.0
        for j in range(len(b)):
            state = state * 0.5 + b[j]
        return state

    remarks = said(recurrences, np.ones(50), np.ones(50))
    assert "writes element [3] of `a`, which `a[i - 3]`" in remarks[1, "sequential"]
    assert "reads 3 iterations later" in remarks[1, "sequential"]
    assert "carries `state`" in remarks[4, "sequential"]
    assert not any(verdict in ("parallel", "vectorised") for _, verdict in remarks)


def test_overlap_and_reorder_are_named_when_they_hold_a_loop():
    def total(a, b):
        for i in range(len(a)):
            a[i] = b[i]
        s = 0.0
        for i in range(len(a)):
            s += a[i]
        return s

    x = np.ones(50)
    remarks = said(total, x[1:], x[:-1], reorder=False)
    assert "`a` and `b` overlap" in remarks[1, "sequential"]
    assert "reorder=False" in remarks[4, "sequential"]


@pytest.mark.parametrize(("target", "lanes"), [("cpu:x86-64", 4), ("cpu:x86-64-v3", 8), (AVX512, 16)])
def test_lanes_accesses_and_proofs(target, lanes):
    def mixed(out, pairs, table, keys):
        for i in range(len(out)):
            out[i] = pairs[i, 0] * pairs[i, 1]
            out[i] += table[keys[i]]

    args = np.ones(99, "f4"), np.ones((99, 2), "f4"), np.ones(20, "f4"), np.ones(99, "i4")
    remarks = said(mixed, *args, target=target)
    assert f"loop i: {lanes} lanes" in remarks[1, "vectorised"]
    assert f"<{lanes} x float>" in ty.kernel(mixed).compile(*args, target=target).source
    for access in ("pairs interleaved", "out in blocks", "table gathered"):
        assert access in remarks[1, "vectorised"]
    assert "loop i" in remarks[1, "parallel"] and "too little work" in remarks[1, "sequential"]
    assert "out: in bounds" in remarks[2, "proven"]
    assert "pairs[i, 0]: in bounds if out.shape[0] <= pairs.shape[0]" in remarks[2, "proven per launch"]
    assert "table[keys[i]]: tested in place for IndexError, since it depends on data" in remarks[3, "checked"]
    assert "may fail in this call" in said(mixed, args[0], args[1][:50], *args[2:])[2, "checked"]


def test_tiles_report_the_size_that_was_kept():
    def outer(x, out):
        for i, j in ty.tile(len(x), len(x)):
            d = np.zeros((i.size, j.size))
            d[:, 0] = x[i]
            out[i] += d.sum(axis=1)

    remarks = said(outer, np.ones(300), np.ones(300))
    assert "loop i: tiles of" in remarks[1, "tiled"] and "one tile" not in remarks[1, "tiled"]


@pytest.mark.parametrize("target", ["cpu", "opencl", "cuda:sm_90a"])
def test_every_example_is_explained(target):
    for name, kernel, args in examples(list(WORKLOADS.values())):
        report = kernel.explain(*args, target=target).assuming(peak=1e12, bandwidth=1e11)
        assert report.flops > 0 and report.bytes_moved >= report.footprint > 0, name
        assert any(remark.verdict in ("parallel", "vectorised") for remark in report.remarks), name
        assert report.remarks[0].source.statement.strip() in str(report)
        ElementTree.fromstring(report._repr_html_())


def test_counts_are_those_of_this_call():
    report = softmax.explain(np.ones((30, 50), "f4"))
    assert report.operations == {("float32", name): 1500 for name in ("max", "sub", "exp", "add", "div")}
    assert (report.flops, report.bytes_moved, report.footprint) == (7500, 12000, 12000)
    assert matmul.explain(np.ones((30, 40)), np.ones((40, 50))).operations["float64", "mul"] == 30 * 40 * 50

    def triangle(a):
        for i in range(len(a)):
            for j in range(0, i, 2):
                if i != 7:
                    a[i, j] *= 3

    for n in (20, 400):
        count = sum(len(range(0, i, 2)) for i in range(n) if i != 7)
        report = ty.kernel(triangle).explain(np.ones((n, n)))
        assert (report.flops, report.footprint, report.bytes_moved) == (count, 8 * count, 16 * count)


def test_a_gather_counts_no_more_elements_than_it_has_keys():
    report = ty.kernel(lambda table, keys: table[keys]).explain(np.ones(10_000), np.zeros(20, "i4"))
    assert {array.name: (array.read, array.exact) for array in report.traffic}["table"] == (160, False)


def test_no_rate_is_made_up_for_a_machine_that_is_not_here():
    report = softmax.explain(np.ones((30, 50), "f4"), target="cuda:sm_80")
    assert (report.roofline.peak, report.roofline.bandwidth, report.roofline.seconds) == (None, None, None)
    assert "not on a cuda:sm_80 device" in str(report) and "<svg" not in report._repr_html_()
    assumed = report.assuming(peak=1e6, bandwidth=1e6)
    assert (assumed.roofline.seconds, assumed.roofline.limit) == (0.012, "memory")
    assert assumed.assuming(peak=1e5).roofline.limit == "arithmetic"
    assert "assumed" in str(assumed) and report.roofline.peak is None
    with pytest.raises(ValueError, match="positive rate"):
        report.assuming(peak=0)


def test_this_machines_rates_are_measured_once():
    first, second = (softmax.explain(np.ones((rows, 50), "f4")).roofline for rows in (30, 31))
    assert first.peak == second.peak > 0 and first.bandwidth == second.bandwidth > 0
    assert "measured here" in first.peak_origin and "measured here" in first.bandwidth_origin


def test_source_text_stays_text_in_html():
    def größe(ü):
        return ü[ü.argmax() & 1] < 2  # </code><script>alert("&")</script>

    report = ty.kernel(größe).explain(np.ones(20)).assuming(peak=1e9, bandwidth=1e9)
    page = ElementTree.fromstring(report._repr_html_())
    assert page.find(".//script") is None
    assert '</code><script>alert("&")</script>' in "".join(page.itertext())
    assert any(remark.subject == "ü[ü.argmax() & 1]" for remark in report.remarks)


def test_nothing_runs_and_errors_are_those_of_a_call():
    def fill(a, step):
        for i in ty.grid(len(a) - 1):
            a[i] = a[i + step] + 1

    a = np.zeros(20)
    ty.kernel(fill).explain(a, 0)
    ty.kernel(fill).accesses(a, 1)
    assert not a.any()
    with pytest.raises(ty.RaceError):
        ty.kernel(fill).explain(a, 1)
    with pytest.raises(ValueError, match="no target"):
        ty.kernel(fill).explain(a, 0, target="tpu")


def test_empty_work_has_a_report():
    for function, arg in ((lambda a: a + 1, np.ones(0)), (lambda a: a + 1, 3), (lambda a: a[::-1], np.ones(20))):
        report = ty.kernel(function).explain(arg).assuming(peak=1e9, bandwidth=1e9)
        assert (report.flops, report.bytes_moved) == (0, 0)
        assert "0 s" in str(report) and "0 s" in report._repr_html_()
