# An agent that calls tools, then answers. Every turn is checked before the application acts on it.
pack:
  name: tool-agent
  version: 1.0.0

policies:
  chain: [quality-scorer]

policy:
  quality-scorer:
    # Applies to final answers only: a turn that calls a tool needs no text.
    min_output_chars: 2

    # Records how well a final answer is backed by what the tools returned.
    reading:
      context_roles: [tool]
    benchmarks:
      ragas_faithfulness: true

    assertions:
      # Each call must name one of the request's tools, and fit that tool's schema.
      - type: is-valid-openai-tools-call
        name: invalid-tool-call
        when: tool_turn

      # A ban reads the answer, the reasoning and the tool arguments.
      - type: not-contains-secret
        name: leaks-a-key

      # Stops an agent that is stuck in a loop. It counts the calls since the last user message.
      - type: trajectory:step-count
        name: too-many-steps
        when: tool_turn
        config: {max: 10}

    failure_action:
      action: block
