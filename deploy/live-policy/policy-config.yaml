# What the workers of the Compose stack and of the Kubernetes manifests enforce. They reload it
# when it changes. Replace it with your own, or with a pack from ../policies.
pack:
  name: live
  version: 0.1.0

policies:
  chain: [quality-scorer]

policy:
  quality-scorer:
    min_output_chars: 2
    benchmarks:
      ragas_relevancy: true
    assertions:
      - type: not-icontains-any
        name: no-boilerplate
        value: [as an AI language model, lorem ipsum]
