"""What the dashboards are made of."""

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, timeseries
from grafana_foundation_sdk.models import common as options
from grafana_foundation_sdk.models import dashboard as models

SOURCE = options.DataSourceRef(type_val="prometheus", uid="${datasource}")
STREAM = 'stream=~"$stream"'
SKETCH = f'{STREAM}, sketch=~"$sketch"'
WINDOW = f'{SKETCH}, window="$window"'
THRESHOLD_LEGEND = "{{threshold}} threshold of {{stream}}/{{sketch}} {{by}}"
LAG = f"sketchwatch_window_lag_seconds{{{WINDOW}}}"


LABEL_SYNTAX = r'(?:^\{|(?<=, ))job="[^"]*", |", window="[^"]*"(?=\}$)|^\{|\w+="|"(?=, \w+=")|"?\}$'
"""What a legend can do without. Of Grafana's automatic one, the labels' values remain."""


def answer(metric: str) -> str:
    """A window's gauge from the serving copy that lags least.

    Every copy has the whole answer: a sum would double it, and a plain maximum would keep
    showing the keys of a frozen copy.
    """
    return (
        f"max without (instance, pod) ({metric}{{{WINDOW}}}"
        " and on (job, instance, stream, sketch, window)"
        f" bottomk without (instance, pod) (1, {LAG}))"
    )


def threshold_of(name: str, within: str = SKETCH) -> str:
    """One that is a count holds only for its own window, so ask for that `within=WINDOW`."""
    selector = f'sketchwatch_alert_threshold{{{within}, threshold="{name}"}}'
    return f"max by (stream, sketch, threshold) ({selector})"


def board(name: str, description: str) -> dashboard.Dashboard:
    other_boards = (
        dashboard.DashboardLink("sketchwatch")
        .type(models.DashboardLinkType.DASHBOARDS)
        .tags(["sketchwatch"])
        .include_vars(True)
        .keep_time(True)
    )
    return (
        dashboard.Dashboard(f"sketchwatch / {name}")
        .uid(f"sketchwatch-{name.lower()}")
        .description(description)
        .tags(["sketchwatch"])
        .time("now-30m", "now")
        .refresh("30s")
        .tooltip(models.DashboardCursorSync.CROSSHAIR)
        .link(other_boards)
        .with_variable(
            dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus")
        )
        .with_variable(_any_of("stream", within=""))
        .with_variable(_any_of("sketch", within=STREAM))
        .with_variable(_one_of("window", within=SKETCH).current(_choice("5m", "5m")))
    )


def _one_of(label: str, within: str) -> dashboard.QueryVariable:
    return (
        dashboard.QueryVariable(label)
        .label(label.title())
        .datasource(SOURCE)
        .query(f"label_values(sketchwatch_window_lag_seconds{{{within}}}, {label})")
        .refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(models.VariableSort.ALPHABETICAL_ASC)
    )


def _any_of(label: str, within: str) -> dashboard.QueryVariable:
    variable = _one_of(label, within).multi(True).include_all(True).all_value(".+")
    return variable.current(_choice("All", "$__all"))


def _choice(text: str, value: str) -> models.VariableOption:
    return models.VariableOption(selected=True, text=text, value=value)


def query(expression: str, ref: str = "A") -> prometheus.Dataquery:
    return prometheus.Dataquery().datasource(SOURCE).expr(expression).ref_id(ref)


def graph(
    title: str,
    description: str,
    expression: str,
    unit: str = "short",
    legend: str = "__auto",
    threshold: str | None = None,
    least: float | None = 0,
) -> timeseries.Panel:
    """The automatic legend names whichever `by` labels a sketch has."""
    targets = [query(expression).range().legend_format(legend)]
    if threshold:
        targets.append(query(threshold, "B").range().legend_format(THRESHOLD_LEGEND))
    shorter = {"regex": f"/{LABEL_SYNTAX}/g", "renamePattern": ""}
    dashed = [
        models.DynamicConfigValue("custom.lineStyle", {"fill": "dash", "dash": [10, 10]}),
        models.DynamicConfigValue("color", {"mode": "fixed", "fixedColor": "red"}),
    ]
    panel = (
        timeseries.Panel()
        .title(title)
        .description(description)
        .datasource(SOURCE)
        .targets(targets)
        .unit(unit)
        .span(12)
        .height(8)
        .legend(
            common.VizLegendOptions()
            .show_legend(True)
            .display_mode(options.LegendDisplayMode.LIST)
            .placement(options.LegendPlacement.BOTTOM)
        )
    )
    if least is not None:
        panel.min(least)
    if legend == "__auto":
        panel.with_transformation(models.DataTransformerConfig("renameByRegex", options=shorter))
    return panel.override_by_query("B", dashed) if threshold else panel


def figure(
    title: str, description: str, expression: str, unit: str, red_from: float | None = None
) -> stat.Panel:
    steps = [models.Threshold(color="green")]
    if red_from is not None:
        steps.append(models.Threshold(red_from, "red"))
    return (
        stat.Panel()
        .title(title)
        .description(description)
        .datasource(SOURCE)
        .with_target(query(expression).instant())
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .thresholds(dashboard.ThresholdsConfig().mode(models.ThresholdsMode.ABSOLUTE).steps(steps))
        .unit(unit)
        .span(6)
        .height(4)
    )


def trust() -> list[stat.Panel]:
    """Whether the numbers beside these can be taken at their word."""
    return [
        figure(
            "Window lag",
            "How far behind now the windows are. Alerts stop two minutes past the lateness.",
            f"max({answer('sketchwatch_window_lag_seconds')})",
            "s",
            red_from=120,
        ),
        figure(
            "Incomplete windows",
            "Windows that some partition did not feed throughout. Their counts are too low.",
            f"sum(1 - {answer('sketchwatch_window_complete')})",
            "none",
            red_from=1,
        ),
    ]
