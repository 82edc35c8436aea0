"""The scale workload's figures, its targets, and their tables."""

from dataclasses import dataclass, field

from bench.render import number, table

TOPICS = 1_000_000
CONNECTIONS = 50_000
TOPIC_BYTES = 1024
CONNECTION_BYTES = 8192
GROWTH = 10


@dataclass(frozen=True)
class Stage:
    """With this many topics in the directory."""

    topics: int
    created_per_s: float
    crash_start_s: float
    start_s: float
    started_bytes: int
    lookup_p50_us: float
    lookup_p99_us: float
    first_message_p50_us: float
    first_message_p99_us: float


@dataclass(frozen=True)
class Topics:
    tenth: Stage
    full: Stage
    read_back: int
    read_per_s: float
    empty_bytes: int
    rested_bytes: int
    peak_bytes: int
    still_loaded: int
    disk_bytes: int


@dataclass(frozen=True)
class Crowd:
    transport: str
    wanted: int
    connections: int
    grown_bytes: int
    kernel_bytes: int | None


@dataclass
class Results:
    topics: Topics | None = None
    crowds: list[Crowd] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)


def _judged(what: str, value: float, bound: int, count: int, full_count: int) -> list[str]:
    """A smaller run meets no target, but says how it went."""
    word = "met" if value < bound else "missed"
    if count < full_count:
        word = f"{'under' if value < bound else 'over'} it, at {count:,} of {full_count:,}"
    return [what, f"under {bound:,}", number(value), word]


def _topic_verdicts(topics: Topics) -> list[list[str]]:
    tenth, full = topics.tenth, topics.full
    figures = (
        ("Resident bytes per idle topic", topics.rested_bytes / full.topics, TOPIC_BYTES),
        ("The same at the peak", topics.peak_bytes / full.topics, TOPIC_BYTES),
        ("Growth of start-up time", full.start_s / tenth.start_s, GROWTH),
        ("The same after kill -9", full.crash_start_s / tenth.crash_start_s, GROWTH),
        ("Growth of a lookup's time", full.lookup_p50_us / tenth.lookup_p50_us, GROWTH),
        (
            "Growth of the time to a first message",
            full.first_message_p50_us / tenth.first_message_p50_us,
            GROWTH,
        ),
    )
    word = "met" if topics.read_back >= TOPICS else "a smaller run"
    return [
        ["Topics read back after a restart", f"{TOPICS:,}", f"{topics.read_back:,}", word],
        *(_judged(*figure, full.topics, TOPICS) for figure in figures),
    ]


def _crowd_verdict(crowd: Crowd) -> list[str]:
    what = f"Resident bytes per idle {crowd.transport} connection"
    each = crowd.grown_bytes / crowd.connections
    return _judged(what, each, CONNECTION_BYTES, crowd.connections, CONNECTIONS)


def _mib(count: int) -> str:
    return f"{number(count / 2**20)} MiB"


def _stage_cells(stage: Stage) -> list[str]:
    return [
        f"{stage.topics:,}",
        number(stage.created_per_s),
        number(stage.start_s * 1000),
        number(stage.crash_start_s * 1000),
        _mib(stage.started_bytes),
        f"{number(stage.lookup_p50_us)}, {number(stage.lookup_p99_us)}",
        f"{number(stage.first_message_p50_us)}, {number(stage.first_message_p99_us)}",
    ]


def _topic_details(topics: Topics) -> list[str]:
    heads = (
        *("Topics", "Created a second", "Start-up ms", "After kill -9", "Resident once started"),
        *("Lookup p50, p99 µs", "First message p50, p99 µs"),
    )
    return [
        table(heads, [_stage_cells(topics.tenth), _stage_cells(topics.full)]),
        f"{number(topics.read_per_s)} topics a second were read back. The whole process had "
        f"{_mib(topics.empty_bytes)} resident without topics, {_mib(topics.peak_bytes)} at its "
        f"peak, and {_mib(topics.rested_bytes)} after its rest, with {topics.still_loaded:,} "
        f"topics still loaded. The data directory took {_mib(topics.disk_bytes)}.",
    ]


def _crowd_details(crowd: Crowd) -> str:
    text = (
        f"{crowd.connections:,} {crowd.transport} connections added "
        f"{_mib(crowd.grown_bytes)} to the process."
    )
    if crowd.connections < crowd.wanted:
        text += f" The hard limit on open files does not allow {crowd.wanted:,}."
    if crowd.kernel_bytes is not None:
        text += (
            " Apart from that, the kernel's own memory grew by "
            f"{number(crowd.kernel_bytes / crowd.connections)} bytes a connection, for the "
            "sockets at both of its ends."
        )
    return text


def markdown(machine: str, results: Results) -> str:
    verdicts = _topic_verdicts(results.topics) if results.topics else []
    verdicts += map(_crowd_verdict, results.crowds)
    parts = [machine, table(("Figure", "Target", "Measured", "Verdict"), verdicts)]
    parts += _topic_details(results.topics) if results.topics else []
    parts += map(_crowd_details, results.crowds)
    parts += (f"{name} failed: {why}" for name, why in results.failures.items())
    return "\n\n".join(parts) + "\n"
