# A model whose answers a program parses: here, support tickets sorted into queues. Anything that
# the program could not use is blocked, so the caller gets HTTP 400 and can ask again.
pack:
  name: json-api
  version: 1.0.0

policies:
  chain: [quality-scorer]

policy:
  quality-scorer:
    assertions:
      - type: is-json
        name: not-a-ticket
        config:
          schema:
            type: object
            required: [queue, priority, summary]
            additionalProperties: false
            properties:
              queue: {enum: [billing, shipping, account, other]}
              priority: {type: integer, minimum: 1, maximum: 4}
              summary: {type: string, minLength: 10, maxLength: 200}

      # A summary must not repeat the customer's card number.
      - type: not-contains-card-number
        name: card-number

    failure_action:
      action: block
