"""What the end-to-end tests stand on: deployments, a client of the API, and receivers."""

from .api import Api, Endpoint, Json, Project, Refused, refusal, unique
from .deployment import Deployment
from .leaks import CANARY
from .receiver import Answer, Arrival, Receiver
from .serve import Serve, hookspan_binary
from .stack import Stack
from .waiting import at_once, eventually, in_background, parse_time, stays, time_from_now

__all__ = [
    "CANARY",
    "Answer",
    "Api",
    "Arrival",
    "Deployment",
    "Endpoint",
    "Json",
    "Project",
    "Receiver",
    "Refused",
    "Serve",
    "Stack",
    "at_once",
    "eventually",
    "hookspan_binary",
    "in_background",
    "parse_time",
    "refusal",
    "stays",
    "time_from_now",
    "unique",
]
