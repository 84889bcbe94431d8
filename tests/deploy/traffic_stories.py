"""When the alerts on traffic fire, and when they must not."""

from tests.deploy.timelines import Story, during, healthy, of_window

KEY = "203.0.113.66"
STALE = {"alert": "SketchwatchWindowStale", "firing": range(18, 45)}


def frozen(windows=("1m", "5m")):
    """From minute 11, so that the lag passes two minutes at minute 13."""
    return {
        of_window("window_lag_seconds", window): lambda minute: 5 + 60 * max(0, minute - 11)
        for window in windows
    }


def hot(share, windows=("1m", "5m"), volume=10_000):
    series = healthy(*windows)
    for window in windows:
        series[of_window("share_lower_bound", window, topic="t", key=KEY)] = share
        series[of_window("volume", window, topic="t")] = volume
    return series


def grown(count, baseline, share=0.1, start=10):
    series = healthy("1m", "5m")
    figures = {
        "frequency_lower_bound": during(start, 20, count),
        "frequency_baseline": during(start, 20, baseline),
        "share_lower_bound": during(start, 20, share),
    }
    for window in ("1m", "5m"):
        series |= {of_window(name, window, key=KEY): values for name, values in figures.items()}
    return series


def wide(lower_bound):
    series = healthy("1m", "5m")
    for window in ("1m", "5m"):
        series[of_window("spread", window, key=KEY)] = 900
        series[of_window("spread_lower_bound", window, key=KEY)] = lower_bound
    return series


def distinct(usual, then, start=60, end=85):
    counts = during(start, end, then, usual)
    return healthy("5m") | {of_window("cardinality", "5m", region="asia"): counts}


def long_story(name, series, alert=None):
    return Story(name, series, alert, range(70, 85) if alert else range(0), minutes=90)


FLOOD = during(10, 30, 0.31)
HOT_KEY, SPIKE, SCANNER = "SketchwatchHotKey", "SketchwatchKeySpike", "SketchwatchScanner"
SURGE, COLLAPSE = "SketchwatchDistinctSurge", "SketchwatchDistinctCollapse"

TRAFFIC_STORIES = [
    Story("a flood", hot(FLOOD), HOT_KEY, range(15, 30), KEY),
    Story("a flood with only a 5m window", hot(FLOOD, ["5m"]), HOT_KEY, range(20, 30), KEY),
    Story("a key just under the share", hot(0.29)),
    Story("a burst of four minutes", hot(during(10, 14, 0.9))),
    Story("that burst as a 5m window holds it", hot(during(10, 19, 0.9), ["5m"])),
    Story("a leading key on a quiet stream", hot(0.9, volume=999)),
    Story("that on a quiet stream with only a 5m window", hot(0.9, ["5m"], volume=4999)),
    Story("a burst caught in a frozen window", hot(during(10, 45, 0.9)) | frozen(), **STALE),
    Story("that with only a 5m window", hot(during(10, 45, 0.9), ["5m"]) | frozen(["5m"]), **STALE),
    Story("a key at ten times its baseline", grown(2000, 200), SPIKE, range(12, 20), KEY),
    Story("a key from nowhere", grown(2000, 0), SPIKE, range(12, 20), KEY),
    Story("a key at nine times its baseline", grown(1800, 200)),
    Story("a small key that grew", grown(999, 1)),
    Story("a key that grew and is still a sliver", grown(2000, 1, share=0.009)),
    Story("growth with no baseline yet", grown(2000, None)),
    Story("growth in a frozen window", grown(2000, 1, start=12) | frozen(), **STALE),
    Story("a scanner", wide(during(10, 20, 500)), SCANNER, range(12, 20), KEY),
    Story("a wide estimate with a low bound", wide(499)),
    Story("a scanner in a frozen window", wide(during(12, 45, 800)) | frozen(), **STALE),
    long_story("a surge", distinct(1000, 3001), SURGE),
    long_story("a rise short of a surge", distinct(1000, 3000)),
    long_story("a surge of few keys", distinct(10, 999)),
    long_story("a rise before there is history", distinct(1000, 9000, start=12, end=90)),
    long_story("a collapse", distinct(3000, 999), COLLAPSE),
    long_story("a group that falls silent", distinct(3000, None), COLLAPSE),
    long_story("a fall short of a collapse", distinct(3000, 1000)),
    long_story("a collapse of few keys", distinct(999, 0)),
    long_story(
        "a fall because a partition is unread",
        distinct(3000, 500, end=73) | {of_window("window_complete", "5m"): during(60, 73, 0, 1)},
    ),
    long_story(
        "a rise because a partition is read again",
        distinct(9000, 1000, start=0, end=60)
        | {
            of_window("window_complete", "5m"): lambda minute: int(minute >= 60 or minute % 10 == 0)
        },
    ),
    long_story(
        "a sketch taken out of the file",
        {name: during(0, 60, 3000 if "cardinality" in name else 1) for name in distinct(0, 0)},
    ),
]
