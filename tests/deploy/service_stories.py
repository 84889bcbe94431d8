"""When the alerts on the service itself fire, and when they must not."""

from tests.deploy.timelines import Story, during, healthy, of_window
from tests.deploy.traffic_stories import KEY, breach, frozen, hot

STALE = of_window("window_stale")
READY = "sketchwatch_ready{}"
MISSING = 'sketchwatch_topic_missing{stream="web",topic="t"}'
LOST = 'sketchwatch_offsets_lost_total{topic="t",partition="0"}'
RELOADED = "sketchwatch_config_last_reload_successful{}"
WELL = healthy("1m", "5m") | {READY: 1}


def counter(per_minute, start, end):
    return lambda minute: per_minute * (min(max(minute, start), end) - start)


def skipping(reason, per_thousand, end=45):
    skipped = (
        f'sketchwatch_records_skipped_total{{stream="web",sketch="clients",reason="{reason}"}}'
    )
    return {
        'sketchwatch_records_total{stream="web"}': counter(1000, 0, 45),
        skipped: counter(per_thousand, 10, end),
    }


def checkpoints(failures, age):
    return {
        "sketchwatch_checkpoint_failures_total{}": failures,
        "sketchwatch_checkpoint_age_seconds{}": age,
    }


def gap(start, end, window="1m"):
    return {
        of_window("window_complete", window): during(start, end, 0, 1),
        of_window("window_gap", window, reason="behind"): during(start, end, 1),
    }


def backfill(ratio):
    return {of_window("window_backfill_ratio", window): ratio for window in ("1m", "5m")}


NOT_READY = "SketchwatchNotReady"
RELOAD = "SketchwatchReloadFailed"
DOWN, COPY = "SketchwatchDown", "SketchwatchCopyFailing"
SKIPPED, OFFSETS = "SketchwatchRecordsSkipped", "SketchwatchOffsetsLost"

SERVICE_STORIES = [
    Story("all is well", WELL | {MISSING: 0, LOST: 0} | checkpoints(0, 3)),
    Story("no answer", {"up{}": during(10, 30, 0, 1)}, DOWN, range(15, 30)),
    Story("no pod", {"up{}": during(10, 30, None, 1)}, DOWN, range(15, 30)),
    Story("never scraped", {"up{}": None}, DOWN, range(5, 45)),
    Story("a restart", {"up{}": during(10, 13, 0, 1)}),
    Story("no broker", WELL | frozen(), "SketchwatchWindowStale", range(18, 45)),
    Story("a short backlog", WELL | {STALE: during(10, 14, 1, 0)}),
    Story("a closed day", WELL | frozen(["previous_day"])),
    Story("a backfill under way", WELL | frozen() | backfill(lambda minute: minute / 100)),
    Story(
        "a backfill that stands still",
        WELL | frozen() | backfill(0.5),
        "SketchwatchWindowStale",
        range(18, 45),
    ),
    Story("no broker at the first start", {READY: during(0, 30, 0, 1)}, NOT_READY, range(5, 30)),
    Story("a slow start", {READY: during(0, 4, 0, 1)}),
    Story(
        "a stuck partition",
        WELL | gap(10, 40),
        "SketchwatchWindowIncomplete",
        range(30, 40),
    ),
    Story("a gap that passes through a 15m window", WELL | gap(0, 16)),
    Story("a gap in a day", WELL | gap(0, 45, "day")),
    Story(
        "a full sketch",
        WELL | {of_window("alert_over_capacity", setting="capacity"): during(10, 20, 1)},
        "SketchwatchOverCapacity",
        range(15, 22),
    ),
    Story("a misspelt topic", {MISSING: 1}, "SketchwatchTopicMissing", range(10, 45)),
    Story("a topic made soon after", {MISSING: during(0, 5, 1, 0)}),
    Story("undecodable records", skipping("malformed", 100), SKIPPED, range(26, 45)),
    Story(
        "skips in a backfill", skipping("malformed", 100) | backfill(lambda minute: minute / 100)
    ),
    Story("a few undecodable records", skipping("malformed", 9)),
    Story("a short run of late records", skipping("late", 900, end=15)),
    *(Story(f"{why} records", skipping(why, 900)) for why in ("missing", "tombstone", "filtered")),
    Story(
        "a full disk",
        checkpoints(counter(12, 10, 30), during(11, 30, 90, 3)),
        "SketchwatchCheckpointsFailing",
        range(13, 30),
    ),
    Story("commits aborted by rebalances", checkpoints(counter(1, 10, 30), 8)),
    Story("a long state.interval", checkpoints(0, 90)),
    Story("a refused reload", {RELOADED: during(10, 30, 0, 1)}, RELOAD, range(20, 30)),
    Story("a refused reload that is soon mended", {RELOADED: during(10, 18, 0, 1)}),
    Story(
        "a refused reload and a failed scrape",
        {RELOADED: lambda minute: None if minute == 15 else int(minute < 10)},
        RELOAD,
        range(20, 45),
    ),
    Story("a loss found at start", {LOST: 25}, OFFSETS, range(60), minutes=70),
    Story("a loss while running", {LOST: during(0, 5, 0, 25)}, OFFSETS, range(5, 65), minutes=70),
]

UNEQUAL_COPIES = [
    Story("one is down", {}, COPY, range(25, 45), other_copy={"up{}": during(10, 45, 0, 1)}),
    Story("one restarts", {}, other_copy={"up{}": during(10, 20, 0, 1)}),
    Story("one refused a reload", {RELOADED: 1}, RELOAD, range(10, 45), other_copy={RELOADED: 0}),
    Story("one is still incomplete", WELL, other_copy=gap(0, 45)),
    Story(
        "one is not ready", WELL, COPY, range(15, 45), other_copy=dict.fromkeys(WELL) | {READY: 0}
    ),
    Story(
        "only the one that ingests is ready",
        {READY: 1},
        NOT_READY,
        range(5, 45),
        other_copy={READY: 0},
    ),
    Story(
        "one froze during a burst",
        hot(during(10, 12, 0.9)),
        COPY,
        range(28, 45),
        other_copy=hot(during(10, 45, 0.9)) | frozen(),
    ),
    Story(
        "one froze during a surge",
        healthy("1m", "5m"),
        COPY,
        range(78, 80),
        minutes=80,
        other_copy=breach("distinct_surge", during(63, 80, 9000), waited="true")
        | {of_window("window_stale", window): during(63, 80, 1, 0) for window in ("1m", "5m")},
    ),
    Story(
        "one froze before a flood",
        hot(during(15, 25, 0.9)),
        "SketchwatchHotKey",
        range(20, 27),
        KEY,
        minutes=27,
        other_copy=hot(None) | frozen(),
    ),
]
