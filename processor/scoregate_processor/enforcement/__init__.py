"""Turns the decision on an exchange into an action. It has no HTTP, so any gateway can use it."""

from scoregate_processor.enforcement.actions import Action, Release, Replace, Withhold
from scoregate_processor.enforcement.enforcer import PendingExchange, choose_action, enforce_policy

__all__ = [
    "Action",
    "PendingExchange",
    "Release",
    "Replace",
    "Withhold",
    "choose_action",
    "enforce_policy",
]
