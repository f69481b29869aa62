# What an answer must satisfy before your application gets it. After each edit, run
#   scoregate policy lint
#   scoregate policy test
# These rules stop only an answer that is blank, cut off or looping, or that leaks a secret.
pack:
  name: starter
  version: 0.1.0   # shown in every decision; raise it when the rules change

policies:
  chain: [quality-scorer]

policy:
  quality-scorer:
    # Stops a blank answer. A turn that calls a tool is exempt.
    min_output_chars: 1

    # A quality metric scores every answer from 0 to 1 once it is on, and can fail an answer once
    # it has a threshold. `scoregate calibrate` suggests thresholds from your own traffic.
    benchmarks:
      ragas_relevancy: true
    # thresholds:
    #   min_relevancy: 0.75
    #   min_faithfulness: 0.8   # needs verdictan.context_documents in the request

    # A failed assertion's name is the decision's reason code.
    assertions:
      - type: not-finish-reason
        name: cut-off
        config: {value: length, required: false}

      # The answer ends with five or more copies of the same words. (?r) searches backwards.
      - type: not-regex
        name: looping
        include: []
        value: '(?rs)\1{4}(.{20,400})(?<=\p{L}.{0,19})[\s.!?。]{0,3}\Z'

      # A ban reads everything that the caller gets, including reasoning and tool arguments.
      # This one finds API keys, tokens and private keys, but not placeholders.
      - type: not-contains-secret
        name: leaks-a-key

      # To ban IBANs, e-mail addresses and phone numbers too, use not-contains-pii.
      - type: not-contains-card-number
        name: leaks-a-card-number

      # mode: audit records the result and never blocks. Start each new rule this way.
      - type: not-icontains-any
        name: no-boilerplate
        mode: audit
        value: [as an AI language model, lorem ipsum]

    # block answers with HTTP 400. To send a fixed message with HTTP 200, write
    #   action: fallback
    #   fallback_message: Sorry, I have no reliable answer to that.
    failure_action:
      action: block
