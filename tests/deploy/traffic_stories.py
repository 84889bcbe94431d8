"""How long the rules on traffic wait and hold. The integration tests give them real records."""

from consumer.metric import ALERTS, OVER_CAPACITY, OVER_LIMIT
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


def breach(alert, values, **labels):
    return healthy("1m", "5m") | {of_window(f"alert_{alert}", topic="t", key=KEY, **labels): values}


def hot(share):
    return breach("hot_key", share)


WAITS = {
    "hot_key": ("SketchwatchHotKey", 5),
    "partition_skew": ("SketchwatchPartitionSkew", 5),
    "key_spike": ("SketchwatchKeySpike", 2),
    "over_limit": ("SketchwatchOverLimit", 1),
    "scanner": ("SketchwatchScanner", 2),
}
"""These are the minutes that Prometheus waits for a threshold of a window."""
BY_MINUTE = [alert for alert in ALERTS if alert not in (OVER_LIMIT, OVER_CAPACITY)]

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
    *(
        Story(
            f"{alert.id} that the service has waited for",
            breach(alert.id, during(10, 30, 0.9), waited="true"),
            f"Sketchwatch{alert.name}",
            range(10, 32),
            KEY,
        )
        for alert in BY_MINUTE
    ),
    Story(
        "what the service has waited for, in a frozen window",
        {
            name: values
            for alert in BY_MINUTE
            for name, values in breach(alert.id, during(14, 45, 0.9), waited="true").items()
        }
        | frozen(),
        **STALE,
    ),
]
