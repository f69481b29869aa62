model_list:
  - model_name: m
    litellm_params: {model: openai/m, api_base: os.environ/UPSTREAM, api_key: stand-in}
guardrails:
  - guardrail_name: rules
    litellm_params: {guardrail: litellm_guardrail.Rules, mode: post_call, default_on: true}
general_settings:
  master_key: os.environ/MASTER_KEY
  disable_spend_logs: true
  disable_error_logs: true
litellm_settings:
  telemetry: false
  turn_off_message_logging: true
  num_retries: 0
