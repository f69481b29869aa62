"""The rules as Guardrails AI validators, run by its synchronous service."""

from guardrails import Guard, OnFailAction, settings
from guardrails.validators import FailResult, PassResult, Validator, register_validator
from quix_loop import run_application
from rules import build_checks


def build_validator(name, predicate):
    @register_validator(name=name, data_type="string")
    class Rule(Validator):
        def _validate(self, value, metadata):
            return PassResult() if predicate(value) else FailResult(error_message=name)

    return Rule(on_fail=OnFailAction.NOOP)


def check_answer(request, answer):
    return [failure.failure_reason for failure in guard.validate(answer).validation_summaries], {}


assert not settings.rc.enable_metrics
settings.disable_tracing = True
guard = Guard(history_max_length=1).use(
    *(build_validator(*rule) for rule in build_checks().items())
)
run_application(check_answer)
