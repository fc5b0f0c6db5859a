"""Scales the sustained day's figures up to ten million users."""

from statistics import median

from benchmarks import report
from benchmarks.figures import Figure, Row

RATE = Row("Notifications that those actions make", unit="notifications/s")
BYTES = Row("The day's growth of all tables, for each notification", unit="B")
CORES = {
    name: Row(f"The day's load on {name}", unit="cores")
    for name in ("PostgreSQL", "workers", "web processes")
}

# docs/performance.md states these assumptions.
USERS, DAILY, PEAK, RETENTION_DAYS = 10_000_000, 5, 4, 90
DORMANT = 0.6  # the share of users who read nothing
REMOVED_KEPT_DAYS = 30  # as a row that tells clients of the removal


def days_stored(site_age: int, unread_retention: int | None) -> float:
    """Say how many days' worth of notifications the tables hold, once the site is that many days old."""
    read = min(site_age, RETENTION_DAYS + REMOVED_KEPT_DAYS)
    unread = site_age if unread_retention is None else min(site_age, unread_retention + REMOVED_KEPT_DAYS)
    return (1 - DORMANT) * read + DORMANT * unread


def table(figures: list[Figure]) -> str:
    measured = {figure.row.name: median(figure.ours) for figure in figures if figure.ours}
    if RATE.name not in measured:
        return "The runs above do not include the sustained day, so there is nothing to scale."
    rate, peak, each = measured[RATE.name], USERS * DAILY * PEAK / 86_400, measured[BYTES.name]
    rows = [["", "Measured in the day", "Scaled to the busiest hour"]]
    rows.append(["Notifications a second", report.digits(rate), report.digits(peak)])
    for name, row in CORES.items():
        cores = measured[row.name]
        rows.append([f"Busy cores: {name}", report.digits(cores), report.digits(cores * peak / rate)])
    return report.markdown([*rows, *storage(each)])


def storage(each: float) -> list[list[str]]:
    def after(years: int, unread_retention: int | None) -> str:
        return report.amount(each * USERS * DAILY * days_stored(365 * years, unread_retention), "B")

    setting = f"With `UNREAD_RETENTION_DAYS` at {RETENTION_DAYS}"
    return [
        [
            "Storage",
            f"{report.amount(each, 'B')} a notification",
            f"{after(1, None)} after a year, {after(3, None)} after three",
        ],
        [setting, "", f"{after(1, RETENTION_DAYS)}, and no more"],
    ]
