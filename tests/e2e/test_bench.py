"""The benchmark's arithmetic and rendering. Nothing here measures anything."""

from xml.etree import ElementTree

import pytest

from bench import kafka, render
from bench.results import RunError, Sample, Window, figures_of, judge, summarize
from bench.workloads import TARGETS, WORKLOADS, chooses_scale, select

pytestmark = pytest.mark.blitzar_only

SECOND = 10**9


def sample(second, cpu_s, **others):
    return Sample(second * SECOND, {"process_cpu_ns": cpu_s * SECOND, "load_cpu_ns": 0, **others})


def row(workload, system, *rates, is_paced=False, **figures):
    common = {"server_cpu_ns_per_message": 100, "server_busy_share": 1, "load_busy_share": 0.5}
    runs = [
        {"delivered_per_s": rate, "payload_bytes_per_s": rate * 128, **common, **figures}
        for rate in rates
    ]
    return summarize(workload, system, runs, is_paced)


def test_selection_narrows_workloads_to_the_systems_that_run_them():
    chosen = select("small,chatty,bulk", "nats,limit")
    assert [(each.name, each.systems) for each in chosen] == [
        ("small", ("nats",)),
        ("bulk", ("limit",)),
    ]
    assert select("", "") == list(WORKLOADS)


@pytest.mark.parametrize(
    ("workloads", "systems", "reason"),
    [("smal", "", "no workload 'smal'"), ("", "x", "no system 'x'"), ("bulk", "kafka", "none of")],
)
def test_a_bad_selection_is_refused(workloads, systems, reason):
    with pytest.raises(ValueError, match=reason):
        select(workloads, systems)


def test_scale_runs_only_when_it_is_named():
    assert not chooses_scale("")
    assert chooses_scale("small,scale")
    assert select("scale", "") == []


def test_a_default_run_has_both_sides_of_every_target():
    rows = {(each.name, system) for each in WORKLOADS for system in each.systems}
    for target in TARGETS:
        assert {(side.workload, side.system) for side in (target.ours, target.theirs)} <= rows


def test_cpu_is_counted_inside_the_window_only():
    window = Window(10 * SECOND, 14 * SECOND, 1000, 128_000)
    run = figures_of(window, [sample(0, 0), sample(11, 9), sample(13, 10), sample(20, 17)])
    assert run["server_cpu_ns_per_message"] == 500_000
    assert run["server_busy_share"] == 0.5


def test_without_samples_in_the_window_cpu_is_shared_out_by_messages():
    samples = [sample(0, 0, shard_useful_ns=0), sample(6, 5, shard_useful_ns=SECOND)]
    run = figures_of(Window(SECOND, 5 * SECOND, 1000, 128_000, 5000), samples)
    assert run["server_cpu_ns_per_message"] == pytest.approx(1_000_000)
    assert run["shard_useful_ns_per_message"] == pytest.approx(200_000)
    assert run["server_busy_share"] == pytest.approx(0.2)


def test_a_run_that_delivered_nothing_is_a_failure():
    with pytest.raises(RunError, match="nothing was delivered"):
        figures_of(Window(0, SECOND, 0, 0), [sample(0, 0), sample(1, 1)])


def test_a_row_has_the_median_the_range_and_every_promised_key():
    result = row("small", "nats", 90, 10, 20)
    assert list(result.items())[:7] == [
        ("workload", "small"),
        ("system", "nats"),
        ("delivered_per_s", 20),
        ("payload_bytes_per_s", 2560),
        ("server_cpu_ns_per_message", 100),
        ("p50_us", None),
        ("p99_us", None),
    ]
    assert result["spread"]["delivered_per_s"] == [10, 90]


@pytest.mark.parametrize(
    ("server", "load", "word"),
    [(1, 0.5, "server"), (0.5, 1, "load"), (1, 1, "both"), (0.5, 0.5, "neither")],
)
def test_the_bottleneck_is_the_saturated_side(server, load, word):
    shares = {"server_busy_share": server, "load_busy_share": load}
    assert row("small", "nats", 1, **shares)["bottleneck"] == word
    assert row("latency", "nats", 1, is_paced=True, **shares)["bottleneck"] == "paced"


def test_rates_must_reach_their_ratio_and_costs_stay_under_theirs():
    rows = [row("small", "blitzar", 300, shard_useful_ns_per_message=26), row("small", "nats", 100)]
    assert [(verdict.ratio, verdict.word) for verdict in judge(rows)] == [
        (3, "met"),
        (0.26, "missed"),
        (None, "not measured"),
    ]


def test_markdown_shows_verdicts_spreads_and_failures():
    rows = [row("bulk", "blitzar", 1_234_567, 1e6, 2e6), row("bulk", "limit", 4e6)]
    text = " ".join(render.markdown("Method.", rows, {"bulk on x": "it broke"}).split())
    assert "| bulk | blitzar / limit | messages a second | at least 0.4 | 0.309 | missed |" in text
    assert "1,230,000 (1,000,000 to 2,000,000)" in text
    assert "**bulk on x failed:** it broke" in text


def test_bars_are_in_proportion():
    chart = render.chart(WORKLOADS[0], [row("small", "blitzar", 400), row("small", "nats", 100)])
    _, ours, theirs = ElementTree.fromstring(chart).findall("{*}rect")
    assert float(ours.get("width")) == 4 * float(theirs.get("width"))


def test_kafkas_rate_comes_from_its_consumers_reports_after_the_warm_up():
    output = (
        "time, threadId, data.consumed.in.MB, MB.sec, data.consumed.in.nMsg, nMsg.sec\n"
        "2026-01-01 10:00:00:000, 0, 1.0, 1.0, 100, 9.0, 0, 0, 0.0, 0.0\n"
        "2026-01-01 10:00:01:000, 0, 1.0, 1.0, 1000, 9.0, 0, 0, 0.0, 0.0\n"
        "2026-01-01 10:00:01:500, 0, 1.0, 1.0, 3000, 9.0, 0, 0, 0.0, 0.0\n"
    )
    progress = kafka.parse_progress(output, 0)
    assert kafka.window_of(progress, progress[0][0] + 1, 1024).delivered_per_s == 4000
    with pytest.raises(RunError, match="no progress"):
        kafka.window_of(progress, progress[-1][0], 1024)
