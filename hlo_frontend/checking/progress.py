"""Says what a check is doing, through `logging`, for whoever wants to show it."""

import logging

LOGGER = logging.getLogger("hlo_frontend.check")


def report(activity: str) -> None:
    LOGGER.info(activity)
