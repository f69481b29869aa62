"""The rules as a guardrail inside LiteLLM's proxy."""

from fastapi import HTTPException
from litellm.integrations.custom_guardrail import CustomGuardrail
from rules import build_checks, get_outcome

RULES = build_checks()


class Rules(CustomGuardrail):
    async def async_post_call_success_hook(self, data, user_api_key_dict, response):
        answer = response.choices[0].message.content
        failed_rules = [name for name, predicate in RULES.items() if not predicate(answer)]
        if get_outcome(failed_rules) == "block":
            raise HTTPException(
                400, {"error": "content_policy_violation", "failures": failed_rules}
            )
        return response
