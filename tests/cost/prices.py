"""Prices in us-east-1 with no free tier, and all that the meter assumes where it cannot count."""

from collections.abc import Mapping

MILLION = 1e6
GB = 2**30
DAY = 86_400
MONTH = 30 * DAY

# The table's point-in-time recovery. The targets leave it out, so it is shown apart.
BACKUPS = "Backups"

# For each thing that is counted: the line of the bill, and the dollars for one.
PRICES = {
    "write units": ("Table writes", 0.625 / MILLION),
    "read units": ("Table reads", 0.125 / MILLION),
    "stored byte-months": ("Storage", 0.25 / GB),
    "backed-up byte-months": (BACKUPS, 0.20 / GB),
    "queue requests": ("SQS", 0.40 / MILLION),
    "fair queue requests": ("SQS", 0.50 / MILLION),
    "invocations": ("Lambda", 0.20 / MILLION),
    "GB-seconds": ("Lambda", 0.0000133334),
    "egress bytes": ("Egress", 0.09 / GB),
    "log bytes": ("Logs and secret reads", 0.50 / GB),
    "secret calls": ("Logs and secret reads", 5.00 / MILLION),
}
SECRET_A_MONTH = 0.40
METRIC_A_MONTH = 0.30
ALARM_METRIC_A_MONTH = 0.10
DASHBOARD_A_MONTH = 3.00

# Seconds for a call. Each also takes the time of its bytes.
LATENCY = {
    "read": 0.004,
    "write": 0.007,
    "transaction": 0.015,
    "queue": 0.015,
    "secret": 0.030,
    "receiver": 0.2,
}
BYTES_A_SECOND = 50e6
# A function has a whole core at this size, and a smaller one its share of that.
MEGABYTES_A_CORE = 1769
# An idle mapping keeps five long polls of 20 s open.
IDLE_POLLS_A_SECOND = 5 / 20
# How long Lambda keeps an environment, and so how often it reads a signing secret again.
ENVIRONMENT_LIFE = 3600


def bill(usage: Mapping[str, float]) -> dict[str, float]:
    lines = dict.fromkeys((line for line, _ in PRICES.values()), 0.0)
    for unit, count in usage.items():
        line, price = PRICES[unit]
        lines[line] += count * price
    return lines


def dollars(usage: Mapping[str, float]) -> float:
    return sum(bill(usage).values())
