"""`python -m benchmarks.service`, which is `make bench`."""

import click

from benchmarks.service import throughput
from benchmarks.service.lab import open_lab
from benchmarks.service.report import print_hardware


@click.group(invoke_without_command=True, context_settings={"show_default": True})
@click.option(
    "-r", "--row", "rows", type=click.Choice(throughput.ROWS), multiple=True, help="Default: all."
)
@click.option(
    "-c",
    "--contender",
    "contenders",
    type=click.Choice(list(throughput.CONTENDERS)),
    multiple=True,
    help="Default: all.",
)
@click.option("--records", type=click.IntRange(10_000), default=4_000_000)
@click.option("--repeats", type=click.IntRange(1), default=3)
@click.pass_context
def main(
    context: click.Context,
    rows: tuple[str, ...],
    contenders: tuple[str, ...],
    records: int,
    repeats: int,
) -> None:
    """Measure the service. With no command: its throughput, beside its peers."""
    if context.invoked_subcommand:
        return
    names = throughput.select(rows or throughput.ROWS, contenders or throughput.CONTENDERS)
    if not names:
        raise click.UsageError("None of these contenders runs in these rows.")
    with open_lab() as lab:
        timings = throughput.measure(lab, names, records, repeats)
    print_hardware()
    print(f"{records:,} records, medians of {repeats}. Every answer was right.\n")
    throughput.print_results(timings)


if __name__ == "__main__":
    main()
