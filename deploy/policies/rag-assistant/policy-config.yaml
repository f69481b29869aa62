# An assistant that answers from retrieved documents, which the application sends in
# verdictan.context_documents. A doubtful answer is replaced, so the user always gets a reply.
pack:
  name: rag-assistant
  version: 1.0.0

policies:
  chain: [quality-scorer]

policy:
  quality-scorer:
    min_output_chars: 20

    # Without documents faithfulness has no score, so a failed retrieval would let anything through.
    reading:
      require_context: true

    # Below 0.8, a claim has failed. Fit these to your traffic with `scoregate calibrate`.
    thresholds:
      min_faithfulness: 0.8
    industry_profiles:
      healthcare:
        min_faithfulness: 0.9

    # Recorded in each decision, ready for a threshold.
    benchmarks:
      ragas_relevancy: true
      completeness: true

    assertions:
      - type: not-finish-reason
        name: cut-off
        value: length

      # Counts how often the model declines, without replacing its words.
      - type: not-is-refusal
        name: declined
        mode: audit

      # Enforce this if users may not read the documents themselves.
      - type: rag-document-exfiltration
        name: copies-a-document
        mode: audit

    failure_action:
      action: fallback
      fallback_message: I could not find a reliable answer to that in our documentation.
