"""How long the rules on traffic wait and hold. The integration tests give them real records."""

from tests.deploy.timelines import Story, during, healthy, of_window

KEY = "203.0.113.66"
STALE = {"alert": "SketchwatchWindowStale", "firing": range(18, 45)}


def frozen(windows=("1m", "5m")):
    """From minute 11, so that the lag passes two minutes at minute 13."""
    stale = {of_window("window_stale", window): during(13, 99, 1, 0) for window in windows}
    return stale | {
        of_window("window_lag_seconds", window): lambda minute: 5 + 60 * max(0, minute - 11)
        for window in windows
    }


def breach(alert, values):
    return healthy("1m", "5m") | {of_window(f"alert_{alert}", topic="t", key=KEY): values}


def hot(share):
    return breach("hot_key", share)


def distinct(usual, then, start=60, end=85, factor=3):
    thresholds = {"surge": factor, "collapse": factor, "surge_floor": 1000, "collapse_floor": 1000}
    return (
        healthy("5m")
        | {of_window("alert_threshold", "5m", threshold=n): v for n, v in thresholds.items()}
        | {of_window("alert_distinct_keys", "5m", region="asia"): during(start, end, then, usual)}
    )


def long_story(name, series, alert=None):
    return Story(name, series, alert, range(70, 87) if alert else range(0), minutes=90)


SURGE, COLLAPSE = "SketchwatchDistinctSurge", "SketchwatchDistinctCollapse"
WAITS = {
    "hot_key": ("SketchwatchHotKey", 5),
    "partition_skew": ("SketchwatchPartitionSkew", 5),
    "key_spike": ("SketchwatchKeySpike", 2),
    "over_limit": ("SketchwatchOverLimit", 1),
    "scanner": ("SketchwatchScanner", 2),
}

TRAFFIC_STORIES = [
    *(
        Story(gauge, breach(gauge, during(10, 30, 0.9)), alert, range(10 + wait, 32), KEY)
        for gauge, (alert, wait) in WAITS.items()
    ),
    Story("a burst of four minutes", hot(during(10, 14, 0.9))),
    Story(
        "bursts caught in a frozen window",
        {name: v for gauge in WAITS for name, v in breach(gauge, during(12, 45, 0.9)).items()}
        | frozen(),
        **STALE,
    ),
    long_story("a surge", distinct(1000, 3001), SURGE),
    long_story("a rise short of a surge", distinct(1000, 3000)),
    long_story("a rise short of the file's factor", distinct(1000, 4000, factor=5)),
    long_story("a surge of few keys", distinct(10, 999)),
    long_story("a rise before there is history", distinct(1000, 9000, start=12, end=90)),
    long_story("a collapse", distinct(3000, 999), COLLAPSE),
    long_story("a group that falls silent", distinct(3000, None), COLLAPSE),
    long_story("a fall short of a collapse", distinct(3000, 1000)),
    long_story("a collapse of few keys", distinct(999, 0)),
    long_story(
        "no count because a partition is unread",
        distinct(3000, None, end=73) | {of_window("window_complete", "5m"): during(60, 73, 0, 1)},
    ),
    long_story(
        "no count because the filter is full",
        distinct(3000, None) | {of_window("saturated", "5m"): during(60, 85, 1, 0)},
    ),
    long_story(
        "a sketch taken out of the file",
        {name: during(0, 60, 3000 if "keys" in name else v) for name, v in distinct(0, 0).items()},
    ),
]
